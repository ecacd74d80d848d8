package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/tare/tare/internal/sys"
)

// unlimited stands for "max". Version 1 has no such word, and shows its largest
// count of pages instead, which on a 64-bit kernel is above this.
const unlimited = 1 << 62

type fileKind int

const (
	maxFile fileKind = iota
	highFile
	chargeFile
	statFile
	fileKinds
)

// dialects holds the names in each version.
var dialects = [...]struct {
	files            [fileKinds]string
	active, inactive string
}{
	1: {[...]string{"memory.limit_in_bytes", "", "memory.usage_in_bytes", "memory.stat"}, "total_active_file", "total_inactive_file"},
	2: {[...]string{"memory.max", "memory.high", "memory.current", "memory.stat"}, "active_file", "inactive_file"},
}

// A level is one group on the way from the process to the root.
type level struct {
	dir       string
	files     [fileKinds]*sys.StatFile // opened on first use
	limit     int64
	accounted bool // it keeps accounts of memory
	bare      bool // the root of version 2, which never has a limit
}

func (l *level) readLimit(version int, top bool) error {
	if l.bare {
		return nil
	}
	limit, err := l.findLimit(version, top)
	if errors.Is(err, fs.ErrNotExist) {
		// Below the root, the controller may yet be switched on.
		l.accounted, l.bare = false, top
		return nil
	} else if err != nil {
		return err
	}
	l.accounted, l.limit = true, limit
	return nil
}

func (l *level) read(version int) (m Memory, err error) {
	m = Memory{Version: version, Dir: l.dir}
	if l.limit < unlimited {
		m.LimitBytes = max(l.limit, 1)
	}
	if m.ChargeBytes, err = l.number(version, chargeFile); err != nil {
		return Memory{}, err
	}
	stat, err := l.text(version, statFile)
	if err != nil {
		return Memory{}, err
	}
	active, _ := sys.Field(stat, dialects[version].active)
	inactive, _ := sys.Field(stat, dialects[version].inactive)
	// The two files are not read at one instant.
	m.ReclaimableBytes = min(min(active, unlimited-1)+min(inactive, unlimited-1), m.ChargeBytes)
	if m.LimitBytes > 0 {
		names, _ := sys.Field(stat, "slab_reclaimable") // version 1 does not say
		m.AvailableBytes = max(0, m.LimitBytes-max(0, m.ChargeBytes-m.ReclaimableBytes-names))
	}
	return m, nil
}

func (l *level) findLimit(version int, top bool) (int64, error) {
	limit, err := l.number(version, maxFile)
	if err != nil {
		return 0, err
	}
	if version == 2 {
		high, err := l.number(version, highFile)
		if errors.Is(err, fs.ErrNotExist) { // sandboxes such as gVisor leave files out
			return limit, nil
		}
		return min(limit, high), err
	}
	if top {
		// A container sees only its own part of the tree.
		stat, err := l.text(version, statFile)
		if above, ok := sys.Field(stat, "hierarchical_memory_limit"); err == nil && ok {
			limit = min(limit, above)
		}
	}
	return limit, nil
}

func (l *level) number(version int, kind fileKind) (int64, error) {
	text, err := l.text(version, kind)
	if err != nil {
		return 0, err
	}
	text = bytes.TrimSpace(text)
	if string(text) == "max" {
		return unlimited, nil
	}
	n, rest, ok := sys.Number(text)
	if !ok || len(rest) > 0 {
		return 0, fmt.Errorf("%s holds %q, which is not a size", filepath.Join(l.dir, dialects[version].files[kind]), text)
	}
	return n, nil
}

func (l *level) text(version int, kind fileKind) ([]byte, error) {
	if l.files[kind] == nil {
		file, err := sys.OpenStatFile(filepath.Join(l.dir, dialects[version].files[kind]))
		if err != nil {
			return nil, err
		}
		l.files[kind] = file
	}
	text, err := l.files[kind].Read()
	if err != nil {
		l.close() // the controller was switched off; look again next time
	}
	return text, err
}

func (l *level) close() {
	for kind, file := range l.files {
		file.Close()
		l.files[kind] = nil
	}
}
