// Package cpu holds what the cache's hot paths need from the processor and
// cannot say in portable Go.
package cpu

import "unsafe"

// LineBytes is the size of a cache line. Busy fields are padded to it.
const LineBytes = 64

// Stripe returns a number that is steady for one goroutine and differs between
// most, to spread them over counters and locks. It hashes the stack's address.
func Stripe() uint32 {
	var onStack byte
	return uint32(uint64(uintptr(unsafe.Pointer(&onStack))>>11) * 0x9e3779b97f4a7c15 >> 40)
}

// Overlap reports whether a and b share memory.
func Overlap(a, b []byte) bool {
	pa, pb := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return pa < pb+uintptr(len(b)) && pb < pa+uintptr(len(a))
}
