package offheap

import "sync/atomic"

// Stats counts the memory that the whole process holds through this package,
// which neither pprof nor runtime/metrics can see.
type Stats struct {
	// ReservedBytes is address space, which by itself costs no memory.
	ReservedBytes int64
	// CommittedBytes is the part that may be resident.
	CommittedBytes int64
}

var reservedBytes, committedBytes atomic.Int64

// ReadStats returns the present counts.
func ReadStats() Stats {
	return Stats{ReservedBytes: reservedBytes.Load(), CommittedBytes: committedBytes.Load()}
}
