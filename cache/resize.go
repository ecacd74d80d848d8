package cache

import (
	"time"

	"github.com/tare/tare/cache/internal/index"
)

// Resize changes the cap, and undoes any Shed. When it returns, the cache holds
// no more than maxBytes, and the rest is back with the system. The entries
// least worth keeping go first, and reads and writes carry on meanwhile.
//
// It first waits for the View callbacks in progress. Inside a callback it
// returns ErrInCallback.
func (c *Cache) Resize(maxBytes int64) error {
	if err := checkCap(maxBytes); err != nil {
		return err
	}
	s := c.store
	return s.withoutViews(func() error {
		s.sizeMu.Lock()
		defer s.sizeMu.Unlock()
		if s.closed.Load() {
			return ErrClosed
		}
		s.maxBytes.Store(max(maxBytes, s.maxBytes.Load()))
		// With nothing pinned, only other writers and the disk can be in the way.
		for !s.setLimit(maxBytes) {
			time.Sleep(100 * time.Microsecond)
		}
		s.maxBytes.Store(maxBytes)
		return nil
	})
}

// Shed returns about that many bytes to the system, for a process that is short
// of memory, and reports how many it freed. The cache then works as if its cap
// were what it still holds, until Regrow or Resize; that lowers the largest
// value too. It keeps at least 1 MiB, and does not wait for callbacks.
func (c *Cache) Shed(bytes int64) (freedBytes int64) {
	s, budget := c.store, c.store.memory.budget
	s.sizeMu.Lock()
	defer s.sizeMu.Unlock()
	if bytes <= 0 || s.closed.Load() {
		return 0
	}
	before := budget.Held()
	s.setLimit(min(budget.Limit(), max(before-bytes, minCapBytes, 4*s.log.PinnedBytes())))
	return max(0, before-budget.Held())
}

// Regrow lets a cache that has shed use up to that many bytes more, but never
// more than its cap. It reports how many it granted.
func (c *Cache) Regrow(bytes int64) (grantedBytes int64) {
	s, budget := c.store, c.store.memory.budget
	s.sizeMu.Lock()
	defer s.sizeMu.Unlock()
	granted := min(bytes, s.maxBytes.Load()-budget.Limit())
	if granted <= 0 || s.closed.Load() {
		return 0
	}
	s.setLimit(budget.Limit() + granted)
	return granted
}

// setLimit moves the working limit to target, and reports whether it got there.
// On the way down the limit follows what is held, a segment at a time, so that
// no writer finds the cache over its limit and has to do the shrinking itself.
// The caller holds sizeMu.
func (s *store) setLimit(target int64) bool {
	s.withoutSweeps(func() { s.setGeometry(geometryFor(target)) })
	if s.disk != nil {
		s.disk.Fit(target)
	}
	// Unlike a write, this has time to go round until the uses have run out. Only
	// readers who keep every entry in use can make it evict a used one.
	tries := (index.MaxUses + 2) * (s.memory.segments.Held()/minSegmentBytes/maxSweeps + 1)
	for l := &s.lanes[0]; ; {
		if s.memory.trim(); s.disk != nil {
			s.disk.Balance(s.memory.budget)
		}
		if s.memory.budget.Approach(target) {
			return true
		}
		l.sweepMu.Lock()
		freed, more := s.tryReclaim(l, tries <= 0)
		l.sweepMu.Unlock()
		if !more {
			return false
		}
		if !freed {
			tries--
		}
	}
}

// setGeometry needs every sweepMu. Segments of the old size stay in use, and
// are released or shortened as they are swept.
func (s *store) setGeometry(g *geometry) {
	if old := s.geometry.Swap(g); old != nil && (old.lanes != g.lanes || old.segmentBytes != g.segmentBytes) {
		s.sealAll()
	}
	s.memory.segments.Configure(g.segmentBytes, g.huge)
	s.memory.tables.Configure(index.TableBytes, g.huge)
}
