package series

import (
	"bytes"
	"encoding/binary"
	"maps"

	"github.com/tare/tare/bufpool"
)

// Invalidate forgets the windows of a series that hold any time with
// from <= Time < to. Call it once a late write is visible in the database.
// Queries that are under way may still return the old points; later ones do not.
//
// The range may be of any length, such as math.MinInt64 to math.MaxInt64 for a
// whole series. One of over MaxWindows goes through every key of the store,
// and reads those that are on disk.
func (c *Cache) Invalidate(name string, from, to int64) error {
	windows, err := c.windows(name, from, to)
	if err != nil {
		return err
	}
	s := c.stripeOf(name)
	s.Lock()
	maps.DeleteFunc(s.claims, func(cl claim, _ *flight) bool { return cl.name == name && windows.holds(cl.window) })
	s.Unlock()

	buf := bufpool.Get()
	defer bufpool.Put(buf)
	key := c.newKey(buf, name)
	if uint64(windows.to-windows.from) <= MaxWindows {
		for w := windows.from; w < windows.to; w++ {
			c.store.Delete(key.of(w))
		}
		return nil
	}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		cursor = c.store.Scan(cursor, 1024, func(found []byte) {
			if rest, ok := bytes.CutPrefix(found, key); ok {
				if w, _ := binary.Varint(rest); windows.holds(w) {
					c.store.Delete(found)
				}
			}
		})
	}
	return nil
}

func (s span) holds(v int64) bool { return s.from <= v && v < s.to }
