//go:build windows || race

package sys

// Forbid does nothing: on Windows released pages fault already, and under the
// race detector they belong to the Go heap.
func Forbid([]byte) error { return nil }

// Permit does nothing, like Forbid.
func Permit([]byte) error { return nil }
