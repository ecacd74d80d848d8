// Package sys holds the few operating system calls that several parts of tare
// need: mapping memory, giving it back, and asking how much is resident.
//
// The race detector cannot see mapped memory, so under -race the mapping calls
// are served from the Go heap.
package sys

import "os"

// HugePageBytes is the size of a transparent huge page on kernels with 4 KiB
// pages. Mappings of at least this size start on a multiple of it.
const HugePageBytes = 2 << 20

// PageBytes is the unit in which memory is committed and released.
var PageBytes = os.Getpagesize()

// RoundUp rounds n up to a multiple of unit, which is a power of two.
func RoundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }
