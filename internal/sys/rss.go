package sys

import (
	"errors"
	"fmt"
	"os"
)

// RSS is the resident memory of this process, as the kernel reports it.
type RSS struct {
	Bytes     int64 // now
	PeakBytes int64 // since the start, or since ResetPeakRSS
}

// ReadRSS reads this process's resident memory. It fails outside Linux.
func ReadRSS() (RSS, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return RSS{}, fmt.Errorf("reading RSS needs Linux's /proc: %w", err)
	}
	now, hasNow := Field(status, "VmRSS:")
	peak, hasPeak := Field(status, "VmHWM:")
	if !hasNow || !hasPeak {
		return RSS{}, errors.New("no VmRSS or VmHWM in /proc/self/status")
	}
	return RSS{Bytes: now << 10, PeakBytes: peak << 10}, nil
}

// ResetPeakRSS makes the peak start again from the present RSS.
func ResetPeakRSS() error {
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
