// Package workload gives the benchmarks the same keys and sizes.
package workload

import "math"

const (
	// Mixed is the size of value that stands for a log-uniform spread from 64 B
	// to MaxValueBytes.
	Mixed = -1
	// MaxValueBytes is the largest value of any workload.
	MaxValueBytes = 256 << 10
)

// Scramble is SplitMix64's finalizer, so that keys have no pattern.
func Scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// SizeOf returns the size of a key's value, given a size or Mixed.
func SizeOf(id uint64, sizes int) int {
	if sizes != Mixed {
		return sizes
	}
	return int(64 * math.Pow(MaxValueBytes/64, float64(Scramble(^id)>>11)/(1<<53)))
}
