package cache

import (
	"fmt"
	"hash/maphash"
	"sync/atomic"

	"github.com/tare/tare/cache/internal/cpu"
)

const (
	// maxNamespaces keeps their counters within a quarter of the smallest cap.
	maxNamespaces      = 64
	namespaceHeapBytes = 4 << 10
	lookupStripes      = 32
)

type namespace struct {
	seed    maphash.Seed // random, so nobody can choose keys that collide
	id      uint8
	name    string
	tallies *[maxShards]tally
	lookups *[lookupStripes]lookups
}

// A tally is a namespace's counts in one shard, under that shard's lock.
type tally struct {
	entries, payloadBytes, evictions, expirations int64
}

// lookups are counted by goroutine and not by shard, so that readers of one hot
// key write to no shared line.
type lookups struct {
	hits, misses atomic.Int64
	_            [cpu.LineBytes - 16]byte
}

func newNamespace(id uint8, name string) *namespace {
	return &namespace{
		seed: maphash.MakeSeed(), id: id, name: name,
		tallies: new([maxShards]tally), lookups: new([lookupStripes]lookups),
	}
}

func (ns *namespace) hash(key []byte) uint64 { return maphash.Bytes(ns.seed, key) }

func (ns *namespace) countLookup(hit bool) {
	if l := &ns.lookups[cpu.Stripe()%lookupStripes]; hit {
		l.hits.Add(1)
	} else {
		l.misses.Add(1)
	}
}

func (s *store) tally(e *entry, hash uint64) *tally {
	return &s.namespaces[e.meta.Namespace].tallies[s.shardNumber(hash)]
}

// Namespace returns a separate set of keys within the same cache, creating it
// if need be. Its entries are counted, scanned and cleared on their own, but
// compete with all others under the one cap, and cost a byte more each. Resize,
// Shed, Regrow and Close act on the whole cache, whichever namespace they are
// called on.
//
// Names do not nest. The cache that New returns is the namespace "", and there
// may be 63 others.
func (c *Cache) Namespace(name string) (*Cache, error) {
	s := c.store
	s.sizeMu.Lock()
	defer s.sizeMu.Unlock()
	if s.closed.Load() {
		return nil, ErrClosed
	}
	for id, ns := range &s.namespaces {
		if ns == nil {
			if err := s.charge(namespaceHeapBytes); err != nil {
				return nil, err
			}
			ns = newNamespace(uint8(id), name)
			s.namespaces[id] = ns
		}
		if ns.name == name {
			return &Cache{store: s, ns: ns}, nil
		}
	}
	return nil, fmt.Errorf("cache: cannot add namespace %q: the limit is %d", name, maxNamespaces)
}

// charge takes n bytes of the budget for good, evicting if it must.
func (s *store) charge(n int) error {
	l := s.lane()
	l.sweepMu.Lock()
	defer l.sweepMu.Unlock()
	for !s.memory.budget.Take(n) {
		if err := s.freeBudget(l); err != nil {
			return err
		}
	}
	return nil
}
