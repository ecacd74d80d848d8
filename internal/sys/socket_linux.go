package sys

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are for non-blocking sockets. They cannot sleep, so they skip the
// scheduler's bookkeeping, which would hand the processor to another thread
// whenever the kernel took a little long. They are recv and send, which skip the
// checks that read and write make of any file.

// ReadNow reads what a socket has. It returns zero bytes with any error.
func ReadNow(fd uintptr, p []byte) (int, syscall.Errno) { return transfer(unix.SYS_RECVFROM, fd, p) }

// WriteNow writes what a socket takes. It returns zero bytes with any error.
func WriteNow(fd uintptr, p []byte) (int, syscall.Errno) { return transfer(unix.SYS_SENDTO, fd, p) }

func transfer(call, fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, _, err := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
		if err == 0 {
			return int(n), 0
		}
		if err != syscall.EINTR {
			return 0, err
		}
	}
}

// Readable reports whether a read might find something: data, the end of the
// file or an error.
func Readable(fd uintptr) bool {
	poll, now := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	n, _, _ := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return n != 0
}
