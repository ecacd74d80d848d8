//go:build !race

package sys

import "golang.org/x/sys/unix"

const noReserve = unix.MAP_NORESERVE

// Release returns whole pages to the system at once. They then read as zero.
func Release(mem []byte) error { return unix.Madvise(mem, unix.MADV_DONTNEED) }

// AdviseHuge allows or forbids huge pages in mem. It is only advice, which
// kernels without them refuse.
func AdviseHuge(mem []byte, allow bool) {
	advice := unix.MADV_NOHUGEPAGE
	if allow {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(mem, advice)
}

// SplitHuge breaks up the huge pages that mem covers in part. Without it, a
// partly released huge page leaves RSS but stays charged to the cgroup until
// the kernel runs short. Linux before 5.4 refuses the advice.
func SplitHuge(mem []byte) { _ = unix.Madvise(mem, unix.MADV_COLD) }
