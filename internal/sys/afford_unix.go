//go:build unix

package sys

import "golang.org/x/sys/unix"

// CheckAffordable returns an error if the system would refuse to back n bytes with
// memory. Reserve does not ask.
func CheckAffordable(n int) error {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	return unix.Munmap(mem)
}
