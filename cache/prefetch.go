package cache

import "github.com/tare/tare/cache/internal/cpu"

// Prefetch is a hint that keys are about to be read or written. In a large
// cache, a call spends most of its time waiting for two trips to memory; this
// makes those trips for all the keys at once. It changes nothing, and helps
// with a few keys up to a few dozen.
func (c *Cache) Prefetch(keys [][]byte) {
	if !cpu.Speculate {
		return
	}
	s := c.store
	var hashes [16]uint64
	for len(keys) > 0 {
		n := min(len(keys), len(hashes))
		for i, key := range keys[:n] {
			hashes[i] = c.ns.hash(key)
			s.shard(hashes[i]).index.Prefetch(hashes[i])
		}
		for _, hash := range hashes[:n] {
			if slot := s.shard(hash).index.First(hash); slot.Found() {
				s.log.Record(slot.Loc()).Prefetch()
			}
		}
		keys = keys[n:]
	}
}
