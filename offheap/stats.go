package offheap

import "sync/atomic"

// Stats counts the memory that the whole process holds through this package,
// which neither pprof nor runtime/metrics can see.
type Stats struct {
	// ReservedBytes is address space, which by itself costs no memory.
	ReservedBytes int64
	// CommittedBytes is the part that may be resident.
	CommittedBytes int64
	// LiveBytes and LiveBuffers count the buffers and slices that are allocated
	// and not yet freed, by the sizes asked for. Regions are not among them.
	LiveBytes, LiveBuffers int64
	// AutoBytes is the part of LiveBytes that waits on the collector.
	AutoBytes int64
}

var reservedBytes, committedBytes atomic.Int64

// ReadStats returns the present counts. While other goroutines allocate, they are
// not all of one instant.
func ReadStats() Stats {
	bytes, buffers, _ := sumShards()
	stats := Stats{
		ReservedBytes: reservedBytes.Load(), CommittedBytes: committedBytes.Load(),
		LiveBuffers: int64(max(0, int(buffers))), AutoBytes: autoBytes.Load(),
	}
	// A sum that fell below zero has wrapped to more than there is.
	if uint64(bytes) <= uint64(reservedBytes.Load()) {
		stats.LiveBytes = int64(bytes)
	}
	return stats
}
