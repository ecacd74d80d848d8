// Package slim takes off what a process of 10 MiB notices, and no larger one would.
package slim

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/tare/tare/internal/camera/backoff"
)

// Shed gives back the garbage and the code of a stage of starting up.
func Shed() {
	debug.FreeOSMemory()
	dropCode()
}

// CollectEarly goes below the 1 MiB of garbage that the runtime allows any heap,
// whatever its settings. Only uploads and new segments make garbage here, and a
// cycle takes under a millisecond.
func CollectEarly(ctx context.Context) {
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
