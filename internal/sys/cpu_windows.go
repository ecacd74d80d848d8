package sys

import (
	"time"

	"golang.org/x/sys/windows"
)

// CPUTimes returns the time that the kernel has charged to this process.
func CPUTimes() (user, system time.Duration) {
	var created, exited, inKernel, inUser windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &inKernel, &inUser) // fails only on a bad handle
	duration := func(t windows.Filetime) time.Duration {
		return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
	}
	return duration(inUser), duration(inKernel)
}
