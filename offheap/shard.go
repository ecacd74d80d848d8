package offheap

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tare/tare/internal/sys"
)

const (
	// A shard keeps at most this many free slots of a class, and this many bytes.
	binSlots       = 32
	shardKeptBytes = 256 << 10
	// It fetches this much at a time.
	refillBytes = 16 << 10
)

// A shard holds the free slots and the counts of one processor. Only a goroutine
// pinned to that processor writes to it, so that the common call takes no lock:
// an uncontended one would double its cost.
type shard struct {
	// Others read these whole words at any time. They wrap, and only their sums
	// over all shards mean anything.
	liveBytes, liveBuffers, puts uintptr

	keptBytes int
	watched   bool // the timer knows that there are slots here
	bins      [cachedClasses][]slot
	_         [64]byte // keeps the next shard off this one's cache line
}

var (
	shards    [1024]atomic.Pointer[shard] // made on first use
	shardsEnd atomic.Int32                // none is at or past this index

	// common serves any further processors, and all under the race detector.
	common   shard
	commonMu sync.Mutex

	// While draining is set, the bins belong to the holder of drainMu.
	draining atomic.Bool
	drainMu  sync.Mutex
)

// enter returns a shard that is the caller's until leave. It must not block in between.
func enter() *shard {
	p := sys.Pin()
	if !sys.Race && uint(p) < uint(len(shards)) {
		if s := shards[p].Load(); s != nil {
			return s
		}
	}
	return enterSlowly(p)
}

func enterSlowly(p int) *shard {
	if sys.Race || p >= len(shards) {
		sys.Unpin()
		commonMu.Lock()
		return &common
	}
	for end := shardsEnd.Load(); int(end) <= p; end = shardsEnd.Load() {
		shardsEnd.CompareAndSwap(end, int32(p+1))
	}
	s := new(shard)
	shards[p].Store(s)
	return s
}

func (s *shard) leave() {
	if s == &common {
		commonMu.Unlock()
	} else {
		sys.Unpin()
	}
}

func eachShard(visit func(*shard)) {
	for i := range shardsEnd.Load() {
		if s := shards[i].Load(); s != nil {
			visit(s)
		}
	}
	commonMu.Lock()
	defer commonMu.Unlock()
	visit(&common)
}

// sumShards adds up the counts. While others allocate they are not of one
// instant, and may even be below zero.
func sumShards() (liveBytes, liveBuffers, puts uintptr) {
	eachShard(func(s *shard) {
		liveBytes += atomic.LoadUintptr(&s.liveBytes)
		liveBuffers += atomic.LoadUintptr(&s.liveBuffers)
		puts += atomic.LoadUintptr(&s.puts)
	})
	return liveBytes, liveBuffers, puts
}

func drainShards(put func([]slot)) {
	drainMu.Lock()
	defer drainMu.Unlock()
	draining.Store(true)
	defer draining.Store(false)
	sys.AwaitUnpinned()
	eachShard(func(s *shard) {
		for c, bin := range s.bins {
			put(bin)
			s.bins[c] = bin[:0]
			clear(bin[:cap(bin)])
		}
		s.keptBytes, s.watched = 0, false
	})
}

func (s *shard) count(size, buffers int) {
	s.liveBytes += uintptr(buffers * size)
	s.liveBuffers += uintptr(buffers)
}

// count adds that many live buffers of a size, for slots that bypass the shards.
func count(size, buffers int) {
	s := enter()
	s.count(size, buffers)
	s.leave()
}

// takeCached takes a slot of at most maxCachedBytes, and counts it as that many
// live buffers.
func takeCached(size, buffers int) (slot, error) {
	c := classOf(size)
	s := enter()
	if draining.Load() || len(s.bins[c]) == 0 {
		s.leave()
		return refill(c, size, buffers)
	}
	last := len(s.bins[c]) - 1
	taken := s.bins[c][last]
	s.bins[c] = s.bins[c][:last]
	s.keptBytes -= taken.slab.slotBytes
	s.count(size, buffers)
	s.leave()
	return taken, nil
}

func refill(c class, size, buffers int) (slot, error) {
	var space [binSlots / 2]slot
	batch, _, err := central.take(c, space[:0], max(1, min(len(space), refillBytes/max(1, c.slotBytes()))))
	if err != nil {
		return slot{}, err
	}
	count(size, buffers)
	for _, spare := range slices.Backward(batch[1:]) {
		putCached(spare, 0, 0)
	}
	return batch[0], nil
}

// putCached undoes takeCached.
func putCached(freed slot, size, buffers int) {
	c := freed.slab.class
	s := enter()
	s.count(size, -buffers)
	if draining.Load() {
		s.leave()
		central.put(freed)
		return
	}
	s.bins[c] = append(s.bins[c], freed)
	s.keptBytes += freed.slab.slotBytes
	s.puts++
	watched, binFull, shardFull := s.watched, len(s.bins[c]) >= binSlots, s.keptBytes > shardKeptBytes
	s.watched = true
	s.leave()

	switch {
	case shardFull:
		for c := range class(cachedClasses) {
			spill(c, binSlots)
		}
	case binFull:
		spill(c, binSlots/2)
	case !watched:
		central.put() // sets the timer
	}
}

// spill returns up to n of a class's oldest slots to the central store.
func spill(c class, n int) {
	var space [binSlots]slot
	s := enter()
	if draining.Load() {
		n = 0
	} else {
		n = copy(space[:n], s.bins[c])
		s.bins[c] = slices.Delete(s.bins[c], 0, n)
		s.keptBytes -= n * c.slotBytes()
	}
	s.leave()
	if n > 0 {
		central.put(space[:n]...)
	}
}
