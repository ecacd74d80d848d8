package vfs

import "golang.org/x/sys/unix"

func (f osFile) EnableDirect() bool { return f.fcntl(unix.F_NOCACHE, 1) == nil }

func (osFile) DropCache(_, _ int64) error { return nil }

func (f osFile) DisableReadAhead() error { return f.fcntl(unix.F_RDAHEAD, 0) }

func (f osFile) fcntl(command, value int) error {
	return f.control("fcntl", func(fd uintptr) error {
		_, err := unix.FcntlInt(fd, command, value)
		return err
	})
}
