package cache

import (
	"runtime"
	"sync"
)

// A callback must never wait for a call that is waiting for the callback. Go
// has no goroutine identity to tell that by, but it has the stack: every
// callback runs under the frame of the function below, and a call that is about
// to wait looks for that frame first. The fast paths pay nothing.

//go:noinline
func callback(f func()) { f() }

// callbackPC is the return address that callback leaves on the stack.
var callbackPC = sync.OnceValue(func() uintptr {
	var pc [1]uintptr
	callback(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
})

// callbackDepth counts the callbacks, of any cache, that this goroutine is in.
func callbackDepth() (depth int) {
	var few [64]uintptr
	pcs, mark := few[:], callbackPC()
	n := runtime.Callers(2, pcs)
	for n == len(pcs) {
		pcs = make([]uintptr, 4*n)
		n = runtime.Callers(2, pcs)
	}
	for _, pc := range pcs[:n] {
		if pc == mark {
			depth++
		}
	}
	return depth
}

// scratch holds buffers for the values that callbacks are shown a copy of.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// maxScratchBytes keeps one huge value from pinning a huge buffer.
const maxScratchBytes = 1 << 20

func getScratch() *[]byte { return scratch.Get().(*[]byte) }

func putScratch(buf *[]byte) {
	if cap(*buf) <= maxScratchBytes {
		*buf = (*buf)[:0]
		scratch.Put(buf)
	}
}
