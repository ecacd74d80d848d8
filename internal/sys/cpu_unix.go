//go:build unix

package sys

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time that the kernel has charged to this
// process.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
