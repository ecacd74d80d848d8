// Package cpu holds what the cache's hot paths need from the processor and
// cannot say in portable Go.
package cpu

import "unsafe"

// LineBytes is the size of a cache line. Busy fields are padded to it.
const LineBytes = 64

// Overlap reports whether a and b share memory.
func Overlap(a, b []byte) bool {
	pa, pb := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return pa < pb+uintptr(len(b)) && pb < pa+uintptr(len(a))
}

// Prefetch320 is Prefetch without a loop, for 320 bytes from the start of b.
func Prefetch320(b []byte) { prefetch320(unsafe.SliceData(b)) }
