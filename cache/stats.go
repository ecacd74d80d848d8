package cache

// Stats is a cache's counts. They are read one after another, so under load
// they need not agree to the last entry.
type Stats struct {
	// These describe the whole cache.

	// MaxBytes is the cap.
	MaxBytes int64
	// LimitBytes is the working limit: the cap, or less after Shed.
	LimitBytes int64
	// UsedBytes is all the memory that the cache holds, which is what it adds
	// to the process's RSS. It is never above LimitBytes.
	UsedBytes int64
	// IndexBytes is the part of UsedBytes that the index takes.
	IndexBytes int64

	// The rest describe one namespace.

	// Entries includes those that have expired but were not yet noticed.
	Entries int64
	// PayloadBytes is the sum of the lengths of their keys and values.
	PayloadBytes int64
	// Hits and Misses count the calls of Get, Lookup, LookupInto, View and GetOrLoad.
	Hits, Misses int64
	// Evictions counts live entries that were removed to make room.
	Evictions int64
	// Expirations counts entries that were removed after their TTL.
	Expirations int64
}

// Stats returns the present counts.
func (c *Cache) Stats() Stats {
	s := c.store
	st := Stats{
		MaxBytes:   s.maxBytes.Load(),
		LimitBytes: s.memory.budget.Limit(),
		IndexBytes: s.memory.tables.Held(),
	}
	if !s.closed.Load() {
		// The limit may have been raised, and used, since it was read.
		st.UsedBytes = s.memory.budget.Held()
		st.LimitBytes = max(st.LimitBytes, s.memory.budget.Limit())
	}
	for i := range s.shards {
		s.shards[i].mu.Lock()
		t := c.ns.tallies[i]
		s.shards[i].unlock()
		st.Entries += t.entries
		st.PayloadBytes += t.payloadBytes
		st.Evictions += t.evictions
		st.Expirations += t.expirations
	}
	st.Misses, st.Hits = c.ns.countedLookups()
	return st
}
