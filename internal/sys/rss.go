package sys

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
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
	now, err := statusBytes(status, "VmRSS")
	if err != nil {
		return RSS{}, err
	}
	peak, err := statusBytes(status, "VmHWM")
	return RSS{Bytes: now, PeakBytes: peak}, err
}

// ResetPeakRSS makes the peak start again from the present RSS.
func ResetPeakRSS() error {
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

func statusBytes(status []byte, field string) (int64, error) {
	_, rest, _ := bytes.Cut(status, []byte("\n"+field+":"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, err := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("no %s in /proc/self/status", field)
	}
	return kib << 10, nil
}
