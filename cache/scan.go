package cache

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"github.com/tare/tare/cache/internal/index"
	"github.com/tare/tare/cache/internal/record"
)

const (
	// A cursor is the high 48 bits of a hash, so that clients which keep it in
	// a signed integer or a float lose nothing.
	cursorShift = 16

	// minScanTables lets one call cross all the shards of a nearly empty cache.
	// Past it, a call that finds few keys of its namespace returns early.
	minScanTables = 2 * maxShards
)

// Scan calls fn with about count keys, from cursor on, and returns the cursor
// for the next call. A full scan starts at zero and ends when zero is returned;
// a call may find no key and still not be the last.
//
// A key that is present throughout a full scan is reported exactly once,
// however the cache grows, shrinks or is compacted meanwhile. Others are
// reported at most once. A cursor holds no state, and belongs to this cache.
//
// Scan removes the expired entries that it passes.
//
// The slice is valid until fn returns. fn may make any call.
func (c *Cache) Scan(cursor uint64, count int, fn func(key []byte)) (next uint64) {
	if cursor>>(64-cursorShift) != 0 {
		return 0
	}
	page := scanPages.Get().(*scanPage)
	defer scanPages.Put(page)
	count = max(count, 1)
	for tables := max(minScanTables, count); tables > 0 && count > 0; tables-- {
		var keys []scanned
		keys, cursor = c.store.scanTable(c.ns, cursor, count, page)
		for _, k := range keys {
			fn(page.bytes[k.start:k.end:k.end])
		}
		if count -= len(keys); cursor == 0 {
			break
		}
	}
	return cursor
}

// A scanned is a key's cursor, and where the key is in a buffer.
type scanned struct {
	cursor     uint64
	start, end int32
}

// A scanPage is room for one table's keys. On the stack, it would triple that
// of every goroutine that scans.
type scanPage struct {
	locs  [index.TableEntries]record.Loc
	keys  [index.TableEntries]scanned
	bytes []byte
}

var scanPages = sync.Pool{New: func() any { return new(scanPage) }}

// scanTable copies into page about count keys of the table that covers cursor.
func (s *store) scanTable(ns *namespace, cursor uint64, count int, page *scanPage) (keys []scanned, next uint64) {
	keys, page.bytes = page.keys[:0], page.bytes[:0]
	sh := s.shard(cursor << cursorShift)
	sh.mu.Lock()
	now := s.now()
	locs, end := sh.index.Page(page.locs[:0], cursor<<cursorShift)
	for _, loc := range locs {
		rec := s.log.Record(loc)
		m := rec.Meta()
		if m.Namespace != ns.id {
			continue
		}
		hash := ns.hash(rec.Key())
		if m.Deadline != 0 && m.Deadline <= now {
			s.find(sh, ns, hash, rec.Key(), new(entry)) // which removes it
		} else if at := hash >> cursorShift; at >= cursor {
			start := len(page.bytes)
			page.bytes = append(page.bytes, rec.Key()...)
			keys = append(keys, scanned{at, int32(start), int32(len(page.bytes))})
		}
	}
	sh.unlock()

	if len(keys) > count {
		slices.SortFunc(keys, func(a, b scanned) int { return cmp.Compare(a.cursor, b.cursor) })
		for n := count; n < len(keys); n++ {
			if keys[n].cursor != keys[n-1].cursor {
				return keys[:n], keys[n].cursor
			}
		}
	}
	return keys, end >> cursorShift
}

// All iterates over the keys and values, in no order and with Scan's guarantee.
// It counts neither as a use of the entries nor as hits. The slices are valid
// until the next iteration, and the loop's body may make any call.
func (c *Cache) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		page := new(scanPage)
		var value []byte
		for cursor := uint64(0); ; {
			var keys []scanned
			keys, cursor = c.store.scanTable(c.ns, cursor, index.TableEntries, page)
			for _, k := range keys {
				var ok bool
				key := page.bytes[k.start:k.end:k.end]
				if value, ok = c.peekValue(value[:0], key); ok && !yield(key, value) {
					return
				}
			}
			if cursor == 0 {
				return
			}
		}
	}
}

// peekValue is a Get that counts for nothing.
func (c *Cache) peekValue(dst, key []byte) ([]byte, bool) {
	s, hash := c.store, c.ns.hash(key)
	sh := s.shard(hash)
	sh.mu.Lock()
	defer sh.unlock()
	var e entry
	if !s.find(sh, c.ns, hash, key, &e) {
		return dst, false
	}
	return s.appendValue(dst, &e), true
}
