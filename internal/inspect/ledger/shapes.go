package ledger

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tare/tare/internal/inspect/goruntime"
	"github.com/tare/tare/internal/inspect/proc"
)

// Most anonymous mappings have no name, and are known by their shape.

const (
	maxPageBytes    = 64 << 10
	hugePageBytes   = 2 << 20
	glibcArenaBytes = 64 << 20
	noAccess        = "---p"
)

func inArenas(arenas []uint64, m proc.Mapping) bool {
	_, found := slices.BinarySearch(arenas, m.Start&^(goruntime.ArenaBytes-1))
	return found
}

// guessArenas finds the Go heap without the runtime's help. It is a run of
// adjoining anonymous mappings that fills whole arenas, stands apart from the
// rest, and is cut only at huge pages, whereas glibc cuts at any page.
func guessArenas(maps []proc.Mapping) (arenas []uint64) {
	const most = 1 << 16
	for len(maps) > 0 {
		n := 1
		for n < len(maps) && maps[n].Start == maps[n-1].End {
			n++
		}
		run, start, end := maps[:n], maps[0].Start, maps[n-1].End
		maps = maps[n:]
		if (start|end)%goruntime.ArenaBytes != 0 || slices.ContainsFunc(run, func(m proc.Mapping) bool {
			return m.IsFile() || m.Start%hugePageBytes != 0
		}) {
			continue
		}
		for ; start < end && len(arenas) < most; start += goruntime.ArenaBytes {
			arenas = append(arenas, start)
		}
	}
	return arenas
}

// isThreadArena reports whether maps opens with arenas of glibc's malloc: aligned
// blocks of 64 MiB, of which the last may end in a part that is only reserved.
func isThreadArena(maps []proc.Mapping) bool {
	m := maps[0]
	if m.Name != "" || m.Start%glibcArenaBytes != 0 {
		return false
	}
	return m.End%glibcArenaBytes == 0 ||
		len(maps) > 1 && maps[1].Start == m.End && maps[1].Perms == noAccess && maps[1].End%glibcArenaBytes == 0
}

// isThreadStack reports whether m is a pthread's stack, above its guard page.
func isThreadStack(guard, m proc.Mapping) bool {
	// The kernel merges a stack with the mapping above it, so a large resident
	// one is something else.
	const mostResident = 1 << 20
	return m.Name == "" && guard.Name == "" && guard.Perms == noAccess && guard.End == m.Start &&
		guard.Size() <= maxPageBytes && m.RSS <= mostResident
}

func isSharedMemory(name string) bool {
	return slices.ContainsFunc([]string{"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "[anon_shmem:"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// LargeMallocs returns the resident bytes of the blocks that glibc's malloc gave
// a mapping each. The kernel merges those with their neighbours, so they are
// found by their header, at the start of a page: zero, then the size with the
// IS_MMAPPED flag. Only resident pages are read.
func LargeMallocs(mem io.ReaderAt, maps []proc.Mapping, pages *proc.Residency) (total int64) {
	const (
		isMmapped = 2
		smallest  = 128 << 10
		// The runtime's metadata lies between blocks, but seldom this much of it.
		maxMisses = 2 << 10
		maxReads  = 64 << 10
		maxSteps  = 16 << 20
	)
	pageSize := uint64(os.Getpagesize())
	var header [16]byte
	reads, steps := 0, 0
	for _, m := range maps {
		misses := 0
		for addr := m.Start; addr < m.End && m.RSS > 0 && misses < maxMisses && reads < maxReads && steps < maxSteps; steps++ {
			size := pageSize
			if pages.Bytes(addr, addr+1) > 0 {
				reads++
				misses++
				_, err := mem.ReadAt(header[:], int64(addr))
				claimed := binary.LittleEndian.Uint64(header[8:]) - isMmapped
				if err == nil && binary.LittleEndian.Uint64(header[:]) == 0 && claimed%pageSize == 0 && claimed >= smallest && claimed <= m.End-addr {
					size, misses = claimed, 0
					total += pages.Bytes(addr, addr+size)
				}
			}
			addr += size
		}
	}
	return total
}
