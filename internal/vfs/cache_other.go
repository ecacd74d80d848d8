//go:build !linux && !darwin

package vfs

func (osFile) EnableDirect() bool { return false }

func (osFile) DropCache(_, _ int64) error { return nil }

func (osFile) DisableReadAhead() error { return nil }
