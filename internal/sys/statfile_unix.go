//go:build unix

package sys

import (
	"io/fs"
	"os"
	"syscall"
)

// readStart reads once. ReadAt would read again only to find the end.
func readStart(file *os.File, buf []byte) (int, error) {
	for {
		n, err := syscall.Pread(int(file.Fd()), buf, 0)
		if err == nil {
			return n, nil
		} else if err != syscall.EINTR {
			return 0, &fs.PathError{Op: "read", Path: file.Name(), Err: err}
		}
	}
}
