package ledger

import (
	"runtime/debug"
	"runtime/metrics"
)

// Tidy frees the buffers that were not needed since its last call, and gives
// the cache what clients have stopped using. Call it about once a second.
//
// If the process is the server's alone, it also checks what Go's runtime really
// holds. That lags behind the charges when connections close, and the cache
// must not grow into memory that is still resident.
func (l *Ledger) Tidy(ownsProcess bool) {
	var overrun int64
	if ownsProcess {
		if overrun = l.runtimeOverrun(); overrun > stepBytes {
			debug.FreeOSMemory()
			overrun = l.runtimeOverrun()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.freeIdle(false)
	l.announce()
	l.overrun = overrun
	if need := l.peak + overrun; roundToStep(need) != l.allowance {
		l.allow(need)
	}
	l.peak = l.sum()
}

func (l *Ledger) runtimeOverrun() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	held := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, held-runtimeBytes-l.charged[onHeap]-l.charged[stacks])
}

// Close frees the idle buffers, once no client is left.
func (l *Ledger) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.freeIdle(true)
}
