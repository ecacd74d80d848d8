//go:build unix

package sys

import (
	"syscall"
	"time"
)

// CPUTimes returns the time that the kernel has charged to this process.
func CPUTimes() (user, system time.Duration) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}
