//go:build !linux || race

package sys

// AdviseHuge does nothing where there are no transparent huge pages.
func AdviseHuge([]byte, bool) {}

// SplitHuge does nothing where there are no transparent huge pages.
func SplitHuge([]byte) {}
