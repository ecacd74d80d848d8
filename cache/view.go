package cache

import (
	"fmt"
	"sync/atomic"
	"time"
)

// View calls fn with the value of key, and reports whether it was found. The
// slice is valid and unchanging until fn returns; fn must not modify or keep it.
//
// The slice is the cache's own memory for values of up to 16 KiB (8 KiB under a
// cap of 16 MiB, and 4 KiB under 4 MiB). It is a copy above that, and also at
// the rare times when the memory is being moved or a quarter of it is borrowed.
//
// No lock is held during fn, which may make any call but Resize and Close.
func (c *Cache) View(key []byte, fn func(value []byte)) bool {
	s, hash := c.store, c.ns.hash(key)
	sh := s.shard(hash)
	var e entry
	if !s.lockAndFind(sh, c.ns, hash, key, &e) {
		sh.unlock()
		c.ns.countLookup(miss)
		return false
	}
	c.ns.countLookup(hit)
	e.slot.Use()
	value := e.body
	if seg := s.log.Of(e.loc); !e.header.IsListed() && !s.views.paused.Load() && s.log.Pin(seg, s.memory.budget.Limit()/4) {
		defer s.log.Unpin(seg)
	} else {
		buf, copies := getScratch(), s.views.current()
		*buf = s.appendValue(*buf, &e)
		value = *buf
		copies.Add(1)
		defer copies.Add(-1)
		defer putScratch(buf)
	}
	sh.unlock()
	callback(func() { fn(value) })
	return true
}

// A viewGate lets Resize and Close wait for the Views in progress, without
// making new ones wait or being starved by them. Those that borrow are known by
// their pins, and while the gate is paused none does. Those that copy are
// counted on one of two counters, which swap roles at each pause.
type viewGate struct {
	paused atomic.Bool
	turn   atomic.Uint32
	copies [2]atomic.Int64
}

func (g *viewGate) current() *atomic.Int64 { return &g.copies[g.turn.Load()%2] }

// withoutViews waits for the Views in progress, and runs f with nothing pinned.
func (s *store) withoutViews(f func() error) error {
	if callbackDepth() > 0 {
		return fmt.Errorf("%w: Resize and Close wait for callbacks, so call them after it returns", ErrInCallback)
	}
	s.viewsMu.Lock()
	defer s.viewsMu.Unlock()
	s.views.paused.Store(true)
	defer s.views.paused.Store(false)
	earlier := s.views.current()
	s.views.turn.Add(1)
	// A View looks at the gate under its shard's lock, so after this each one
	// is either counted already or sees the pause.
	for i := range s.shards {
		s.shards[i].mu.Lock()
		s.shards[i].unlock()
	}
	for wait := 10 * time.Microsecond; s.log.PinnedBytes() > 0 || earlier.Load() > 0; wait = min(2*wait, 5*time.Millisecond) {
		time.Sleep(wait)
	}
	return f()
}
