package sys

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

// The runtime promises to keep these two as they are: see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Pin keeps the caller on its processor, and every other goroutine off it, until
// Unpin. It returns the processor's number. Data that belongs to that number then
// needs no lock, which is how sync.Pool is fast. The caller must not block or
// panic while pinned, and the race detector does not understand it.
func Pin() int { return procPin() }

// Unpin undoes Pin.
func Unpin() { procUnpin() }

// AwaitUnpinned returns once every goroutine that was pinned has unpinned. It
// stops the world for a moment, which a pinned goroutine holds up.
func AwaitUnpinned() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}
