//go:build !linux

package vfs

// DirectReadAlign returns what the offset and the length of a direct read must
// be a multiple of.
func DirectReadAlign(File) int { return DirectAlign }
