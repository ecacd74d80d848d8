package disk

import (
	"math/bits"

	"github.com/tare/tare/cache/internal/arena"
	"github.com/tare/tare/internal/sys"
)

// Put runs in the middle of an eviction, when the cache has no memory to spare.
// So the tier is granted its memory ahead: the whole queue, and enough for the
// index to grow by a few segments' entries.

const (
	// maxQueueBytes rides out a stall of 100 ms at 300 MB/s.
	maxQueueBytes = 32 << 20

	// minIndexBytes is a leaf for each partition, and the margin.
	minIndexBytes = (partitions + 8) * (leafBytes + refBytes)

	grantStepBytes = 64 << 10
)

// shares is how the tier divides its half of the cache's memory.
type shares struct {
	limitBytes, valueBytes int64 // the cache's, and its largest value so far

	blockBytes, poolBytes              int
	queueBytes, indexBytes, aheadBytes int64
}

func floorPower(n int64) int64 { return 1 << (bits.Len64(uint64(n)) - 1) }

func (t *Tier) sharesFor(limitBytes, valueBytes int64) shares {
	s := shares{limitBytes: limitBytes, valueBytes: valueBytes}
	block := max(min(floorPower(limitBytes/32), floorPower(t.fileBytes), maxBlockBytes), int64(sys.PageBytes))
	pool := min(max(floorPower(limitBytes/64), minPoolBytes), maxPoolBytes)
	// Only a cache that holds large values pays for a queue that can take them.
	// Making room for one may evict two.
	queue := max(min(floorPower(limitBytes/8), maxQueueBytes), 3*min(valueBytes, limitBytes/8))
	s.blockBytes, s.poolBytes = int(block), int(pool)
	s.queueBytes = min(queue, limitBytes/2-pool-minIndexBytes) / block * block
	s.indexBytes = limitBytes/2 - pool - s.queueBytes
	s.aheadBytes = min(max(limitBytes/128, minIndexBytes), 1<<20)
	return s
}

// Fit sizes the tier for the cache's limit, and retires what the index can no
// longer hold. Balance then moves the memory. Neither waits for the disk.
func (t *Tier) Fit(limitBytes int64) {
	t.reshare(func(s shares) shares { return t.sharesFor(limitBytes, s.valueBytes) })
}

// Expect prepares for a value of that size to be evicted.
func (t *Tier) Expect(valueBytes int) {
	t.reshare(func(s shares) shares { return t.sharesFor(s.limitBytes, max(s.valueBytes, int64(valueBytes))) })
}

func (t *Tier) reshare(change func(shares) shares) {
	t.mu.Lock()
	old := t.shares
	s := change(old)
	if t.shares = s; s.blockBytes != old.blockBytes {
		t.seal()
		t.queue.memory.Configure(s.blockBytes, false)
	}
	if s != old {
		t.index.maxLeaves.Store(s.indexBytes / (leafBytes + refBytes))
		t.changed.Broadcast()
	}
	t.mu.Unlock()

	for shrunk := s.indexBytes < old.indexBytes; shrunk && t.tail.Load() < t.head.Load(); {
		t.index.leaves.Trim(0)
		if t.index.leaves.Held()+t.index.leafCount.Load()*refBytes <= s.indexBytes {
			return
		}
		t.retire(t.oldestPart())
		t.mu.Lock()
		t.indexFull = true
		t.mu.Unlock()
	}
}

// Balance takes from the cache's budget what the tier lacks, or returns what it
// no longer needs. It reports whether the tier has enough.
func (t *Tier) Balance(from *arena.Budget) bool {
	t.balanceMu.Lock()
	defer t.balanceMu.Unlock()
	t.mu.Lock()
	s := t.shares
	t.mu.Unlock()
	index := t.index.leafCount.Load()*(leafBytes+refBytes) + s.aheadBytes
	want := int64(s.poolBytes) + s.queueBytes + min(s.indexBytes, index/grantStepBytes*grantStepBytes+grantStepBytes)

	have := t.budget.Limit()
	for have < want && from.Take(int(min(want-have, grantStepBytes))) {
		have = min(want, have+grantStepBytes)
	}
	t.budget.Approach(have)
	t.pool.approach(s.poolBytes, &t.budget)
	if have > want {
		if t.index.leaves.Trim(0); t.queue.memory.Held() > s.queueBytes {
			t.queue.memory.Trim(0)
		}
		t.budget.Approach(want)
		for spare := have - t.budget.Limit(); spare > 0; spare -= grantStepBytes {
			from.Give(int(min(spare, grantStepBytes)))
		}
	}
	return have >= want
}

// UnspentBytes is what the tier was granted and has not taken from the system.
func (t *Tier) UnspentBytes() int64 { return max(0, t.budget.Limit()-t.budget.Held()) }
