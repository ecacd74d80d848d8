package sys

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ScanResident visits the runs of resident pages from start up to end, in the
// process whose pagemap is open. The shared zero page does not count, as in RSS.
// It is about ten times cheaper than reading the file, and needs Linux 6.7.
func ScanResident(pagemap *os.File, start, end uint64, visit func(start, end uint64)) error {
	// From linux/fs.h: PAGEMAP_SCAN, PAGE_IS_PRESENT and PAGE_IS_PFNZERO.
	const request, present, zeroPage = 0xc0606610, 1 << 3, 1 << 5
	runs := new([256]struct{ start, end, categories uint64 })
	// The kernel gets their address as a number, so they must not move.
	var pinner runtime.Pinner
	pinner.Pin(runs)
	defer pinner.Unpin()
	for start < end {
		arg := struct {
			size, flags, start, end, walkEnd, runs, maxRuns, maxPages uint64
			inverted, required, anyOf, returned                       uint64
		}{
			start: start, end: end, runs: uint64(uintptr(unsafe.Pointer(runs))), maxRuns: uint64(len(runs)),
			inverted: zeroPage, required: present | zeroPage, returned: present,
		}
		arg.size = uint64(unsafe.Sizeof(arg))
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, pagemap.Fd(), request, uintptr(unsafe.Pointer(&arg)))
		runtime.KeepAlive(pagemap)
		if errno != 0 {
			return errno
		}
		if arg.walkEnd <= start {
			return unix.EIO
		}
		for _, run := range runs[:n] {
			visit(run.start, run.end)
		}
		start = arg.walkEnd
	}
	return nil
}
