package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync leaves out the times of the file, which would cost a journal write.
func (f osFile) Sync() error {
	return f.control("sync", func(fd uintptr) error {
		for {
			if err := unix.Fdatasync(int(fd)); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

func (f osFile) EnableDirect() bool {
	return nil == f.control("fcntl", func(fd uintptr) error {
		flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
		if err == nil {
			_, err = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_DIRECT)
		}
		return err
	})
}

func (f osFile) DropCache(offset, length int64) error {
	return f.control("fadvise", func(fd uintptr) error { return unix.Fadvise(int(fd), offset, length, unix.FADV_DONTNEED) })
}

func (f osFile) DisableReadAhead() error {
	return f.control("fadvise", func(fd uintptr) error { return unix.Fadvise(int(fd), 0, 0, unix.FADV_RANDOM) })
}
