//go:build unix && !linux && !race

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const noReserve = 0

// Release returns whole pages to the system at once. They then read as zero.
func Release(mem []byte) error {
	// madvise is lazy on these systems; mapping over the range is not.
	p := unsafe.Pointer(unsafe.SliceData(mem))
	_, err := unix.MmapPtr(-1, 0, p, uintptr(len(mem)), readWrite, anonymous|unix.MAP_FIXED)
	return err
}
