package inspect

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tare/tare/internal/cgroup"
	"github.com/tare/tare/internal/inspect/goruntime"
	"github.com/tare/tare/internal/inspect/ledger"
	"github.com/tare/tare/internal/inspect/proc"
	"github.com/tare/tare/internal/inspect/report"
)

// A Snapshot is everything that was read of a target at one moment.
type Snapshot struct {
	Sample
	target     *Target
	status     proc.Status
	executable string
	ledger     ledger.Ledger
	fine       bool // the ledger divides the Go heap
	goroutines goruntime.Goroutines
	profile    *goruntime.Profile
	noProfile  error
	cgroup     *report.Cgroup
	missing    []report.Gap
	notes      []string
}

// Snapshot reads the target in full, which takes time in step with its heap.
func (t *Target) Snapshot() (s *Snapshot, err error) {
	// The readings are not simultaneous, and a busy heap can outrun them.
	const attempts = 3
	for range attempts {
		var settled bool
		if s, settled, err = t.readLedger(); err != nil {
			return nil, t.exited(err)
		}
		if settled {
			break
		}
	}
	if s.noProfile = s.Why; s.Counters != nil {
		s.readRuntime()
	}
	s.readCgroup()
	var replaced bool
	if s.executable, replaced = t.Exe(); replaced {
		s.notes = append(s.notes, "Its executable was replaced or deleted after it started. This describes the one that is running.")
	}
	// A process that is ending gives short readings without an error.
	if _, err := t.Sample(); err != nil {
		return nil, err
	}
	return s, nil
}

func (t *Target) readLedger() (s *Snapshot, settled bool, err error) {
	s = &Snapshot{target: t}
	if s.status, err = t.Status(); err != nil {
		return nil, false, err
	}
	maps, denied := t.Smaps()
	if denied != nil && !errors.Is(denied, fs.ErrPermission) {
		return nil, false, denied
	}
	if s.Sample, err = t.Sample(); err != nil {
		return nil, false, err
	}
	if denied != nil {
		s.RSS, s.ledger = s.status.Anon+s.status.File+s.status.Shmem, ledger.FromStatus(s.status)
		s.missing = append(s.missing, t.gap("whether it is Go, its mappings, heap and settings", denied))
		return s, true, nil
	}
	s.RSS = 0
	for _, m := range maps {
		s.RSS += m.RSS
	}
	space := ledger.Process{Maps: maps, Shmem: s.status.Shmem, Binary: t.loaded, Cgo: t.Build.Cgo}
	if s.Counters == nil {
		s.ledger = ledger.Divide(space).Coarse()
		s.missing = append(s.missing, t.gap("the live heap, the collector's settings and allocation sites", s.Why))
		return s, !errors.Is(s.Why, goruntime.ErrNonsense), nil
	}
	if err := s.divideHeap(space); err != nil {
		s.ledger = ledger.Divide(space).Coarse()
		s.missing = append(s.missing, t.gap("the parts of the Go heap", err))
	}
	return s, s.fine && s.ledger.Unattributed <= s.RSS/50, nil
}

func (s *Snapshot) divideHeap(space ledger.Process) (err error) {
	t := s.target
	if space.Arenas, err = t.runtime.Arenas(); err != nil {
		return err
	}
	accounts := ledger.Divide(space)
	pages := t.Residency(accounts.Heap)
	before, err := t.runtime.Counters()
	if err != nil {
		return err
	}
	tally := ledger.NewTally(before, pages)
	if err := t.runtime.Spans(tally.Add); err != nil {
		return err
	}
	after, err := t.runtime.Counters()
	if err != nil {
		return err
	}
	if len(accounts.Heap) == 0 || !tally.Agrees(after) {
		return fmt.Errorf("its spans do not add up to its counters: %w", goruntime.ErrNonsense)
	}
	var mallocs ledger.Mallocs
	var absent int64
	if anon := t.Residency(accounts.Anon); anon.Exact {
		absent = t.runtime.AbsentMetadata(space.Arenas, anon.Bytes)
		if t.Build.Cgo {
			mallocs = ledger.FindMallocs(t.mem, accounts.Anon, anon)
		}
	}
	s.Counters, s.ledger, s.fine = &before, accounts.Fine(tally, mallocs, absent), true
	if !pages.Exact {
		s.notes = append(s.notes, "Its page tables could not be read, so the heap's parts come from counters, cut down to what is resident.")
	}
	return nil
}

func (s *Snapshot) readRuntime() {
	t := s.target
	var err error
	if s.goroutines, err = t.runtime.Goroutines(); err != nil {
		s.missing = append(s.missing, t.gap("its goroutines", err))
	}
	s.profile, s.noProfile = t.runtime.Profile(s.Counters.Cycles)
	if errors.Is(s.noProfile, goruntime.ErrNotSampled) {
		s.notes = append(s.notes, "No allocation sites: it does not sample them. The linker turns that off unless the program can write a heap profile, as with net/http/pprof.")
	} else if s.noProfile != nil {
		s.missing = append(s.missing, t.gap("allocation sites", s.noProfile))
	}
}

func (s *Snapshot) readCgroup() {
	var m cgroup.Memory
	group, err := cgroup.OpenAt(s.target.Root, s.target.PID)
	if err == nil {
		defer group.Close()
		m, err = group.Read()
	}
	if err != nil {
		if !errors.Is(err, cgroup.ErrNone) {
			s.notes = append(s.notes, "Its cgroup could not be read: "+err.Error())
		}
		return
	}
	s.cgroup = &report.Cgroup{Version: m.Version, Path: m.Dir, Charge: m.ChargeBytes, Reclaimable: m.ReclaimableBytes}
	if m.LimitBytes > 0 {
		s.cgroup.Limit = &m.LimitBytes
	}
}
