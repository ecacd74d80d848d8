package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/tare/tare/internal/camera/backoff"
)

// collectEarly goes below the 1 MiB of garbage that the runtime and the governor
// allow any heap, which here is a tenth of the process. Only uploads and new
// segments make garbage, and a cycle takes about a millisecond.
func collectEarly(ctx context.Context) {
	const garbageBytes = 192 << 10
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for last, ok := uint64(0), true; ok; ok = backoff.Sleep(ctx, time.Second) {
		if metrics.Read(allocated); allocated[0].Value.Uint64()-last >= garbageBytes {
			debug.FreeOSMemory()
			metrics.Read(allocated)
			last = allocated[0].Value.Uint64()
		}
	}
}
