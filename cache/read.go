package cache

import (
	"runtime"
	"slices"
	"time"

	"github.com/tare/tare/cache/internal/cpu"
	"github.com/tare/tare/cache/internal/record"
)

// speculateBytes is the largest value that is copied without the lock. A longer
// copy would too often be spoiled by a write to the same shard, and done twice.
const speculateBytes = 256 << 10

// Info describes an entry.
type Info struct {
	// TTL is the time left, or zero if the entry does not expire.
	TTL time.Duration
	// Version is zero until one is asked for; see Cache.Version.
	Version uint64
	// ValueBytes is the length of the value.
	ValueBytes int
	// Flags is what was stored with the value.
	Flags uint32
}

// Get appends the value of key to dst. On a miss it returns dst and false. It
// allocates only if dst lacks the capacity, and may overwrite that capacity
// even when it misses.
func (c *Cache) Get(dst, key []byte) ([]byte, bool) {
	var e entry
	dst, ok := c.store.read(c.ns, dst, key, &e, true)
	c.ns.countLookup(ok)
	return dst, ok
}

// Lookup is Get, and also describes the entry.
func (c *Cache) Lookup(dst, key []byte) ([]byte, Info, bool) {
	var e entry
	out, ok := c.store.read(c.ns, dst, key, &e, true)
	c.ns.countLookup(ok)
	if !ok {
		return out, Info{}, false
	}
	return out, e.info(len(out) - len(dst)), true
}

// Peek describes an entry without reading its value. It counts neither as a use
// of the entry, nor as a hit or a miss.
func (c *Cache) Peek(key []byte) (Info, bool) {
	s, hash := c.store, c.ns.hash(key)
	sh := s.shard(hash)
	sh.mu.Lock()
	defer sh.unlock()
	var e entry
	if !s.find(sh, c.ns, hash, key, &e) {
		return Info{}, false
	}
	return e.info(e.valueBytes()), true
}

func (e *entry) info(valueBytes int) Info {
	return Info{TTL: time.Duration(e.ttl), Version: e.meta.Version, ValueBytes: valueBytes, Flags: e.meta.Flags}
}

// read appends the value of key to dst. Afterwards only e's meta and ttl may be
// relied on.
func (s *store) read(ns *namespace, dst, key []byte, e *entry, use bool) ([]byte, bool) {
	hash := ns.hash(key)
	sh := s.shard(hash)
	// A spoiled copy must not land on the key, which the second try needs.
	if seq := sh.seq.Load(); cpu.Speculate && seq%2 == 0 && !cpu.Overlap(dst[len(dst):cap(dst)], key) {
		switch {
		case !s.search(sh, ns, hash, key, e):
			if sh.unchanged(seq) {
				return dst, false
			}
		case !s.expired(e):
			var out []byte
			sound := true
			if e.header.IsListed() {
				out, sound = s.speculatePieces(dst, e, sh, seq)
			} else {
				out = append(dst, e.body...) //nolint:gocritic // dst is needed if the copy is spoiled
			}
			if sound && sh.unchanged(seq) {
				if use {
					e.slot.Use()
				}
				runtime.KeepAlive(s)
				return out, true
			}
			// What was copied may be another key's value.
			clear(dst[len(dst):min(len(out), cap(dst))])
		}
	}

	sh.mu.Lock()
	defer sh.unlock()
	if !s.find(sh, ns, hash, key, e) {
		return dst, false
	}
	if use {
		e.slot.Use()
	}
	return s.appendValue(dst, e), true
}

// speculatePieces is appendValue for a list that may be nonsense.
func (s *store) speculatePieces(dst []byte, e *entry, sh *shard, seq uint64) (_ []byte, sound bool) {
	list := record.List(e.body)
	if list.Len() < 1 {
		return dst, false
	}
	left := list.ValueBytes()
	if left > speculateBytes || !sh.unchanged(seq) {
		return dst, false
	}
	dst = slices.Grow(dst, left)
	for i := range list.Len() {
		data := s.log.Record(list.At(i)).Data()
		if left -= len(data); left < 0 {
			return dst, false
		}
		dst = append(dst, data...)
	}
	return dst, true
}

// appendValue needs the lock.
func (s *store) appendValue(dst []byte, e *entry) []byte {
	if !e.header.IsListed() {
		return append(dst, e.body...)
	}
	list := record.List(e.body)
	dst = slices.Grow(dst, list.ValueBytes())
	for i := range list.Len() {
		dst = append(dst, s.log.Record(list.At(i)).Data()...)
	}
	return dst
}
