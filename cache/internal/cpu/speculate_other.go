//go:build !linux || race || !(amd64 || arm64)

package cpu

// Speculate is false here: the race detector would object, released pages may
// fault, or there are no fences for this processor. Every read takes a lock.
const Speculate = false

// LoadFence is not needed without speculation.
func LoadFence() {}

// StoreFence is not needed without speculation.
func StoreFence() {}

// Prefetch does nothing here.
func Prefetch(*byte, int) {}

func prefetch320(*byte) {}
