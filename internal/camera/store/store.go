package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tare/tare/internal/camera/draft"
	"github.com/tare/tare/internal/vfs"
)

const readOnly = os.O_RDONLY

// Options configures a Store.
type Options struct {
	Folder
	MaxBytes int64
	Log      *slog.Logger
	Clock    func() Now // nil for this machine's
}

// A Store is a folder in the hands of its one recorder.
type Store struct {
	Options
	lock    io.Closer
	changed chan struct{}

	// renaming is held while a name changes on disk and in the index. mu guards
	// the index alone, so that a stalled disk does not stall those who only look.
	renaming sync.Mutex
	mu       sync.Mutex
	segments []Entry
	clips    []Entry
	used     int64
	current  uint32 // the segment being written, or 0
	lease    *Lease
	evicted  Evictions

	nextSeq uint32
	boot    boot
}

// Evictions counts the files that left the ring.
type Evictions struct{ Files, UnsentSegments, UnsentClips int64 }

// Open makes or locks the folder, and repairs what a power cut left.
func Open(options Options) (_ *Store, err error) {
	s := &Store{Options: options, changed: make(chan struct{}, 1), nextSeq: 1}
	if s.Clock == nil {
		s.Clock = systemClock
	}
	if err = s.FS.MkdirAll(s.Dir, 0o750); err == nil {
		s.lock, err = s.FS.Lock(filepath.Join(s.Dir, lockFile))
	}
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("another tare-cam is recording into %s; stop it, or choose another --dir", s.Dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write to the folder %s: %w", s.Dir, err)
	}
	if err := s.load(); err != nil {
		s.lock.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) load() (err error) {
	if err = checkFormat(s.FS, s.Dir); errors.Is(err, ErrNoFolder) {
		err = draft.Write(s.FS, filepath.Join(s.Dir, formatFile), []byte(formatPrefix+formatVersion+"\n"))
	}
	if err != nil {
		return err
	}
	if s.segments, err = scan(s.FS, s.Dir, false); err != nil {
		return err
	}
	for _, e := range s.segments {
		s.used += e.diskBytes()
	}
	clips := filepath.Join(s.Dir, clipsDir)
	if err = s.FS.MkdirAll(clips, 0o750); err == nil {
		err = errors.Join(draft.Sweep(s.FS, clips), s.FindClips())
	}
	if err != nil {
		return err
	}
	for _, list := range [][]Entry{s.segments, s.clips} {
		if len(list) > 0 {
			s.nextSeq = max(s.nextSeq, list[len(list)-1].Seq+1)
		}
	}
	s.repairAll()
	if err := s.loadBoot(); err != nil {
		return fmt.Errorf("cannot write to the folder %s: %w", s.Dir, err)
	}
	return nil
}

// Close releases the folder.
func (s *Store) Close() error { return s.lock.Close() }

// Changed receives after a file has become ready for upload.
func (s *Store) Changed() <-chan struct{} { return s.changed }

func (s *Store) announce() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// FindClips takes in the clips that other processes have made.
func (s *Store) FindClips() error {
	s.renaming.Lock()
	defer s.renaming.Unlock()
	clips, err := scan(s.FS, s.Dir, true)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(clips, s.clips) {
		return nil
	}
	for _, e := range s.clips {
		s.used -= e.diskBytes()
	}
	for _, e := range clips {
		s.used += e.diskBytes()
	}
	s.clips = clips
	s.announce()
	return nil
}

// find returns the list that holds e and its index there, or -1. It needs mu.
func (s *Store) find(e Entry) (*[]Entry, int) {
	list := &s.segments
	if e.Clip {
		list = &s.clips
	}
	i, _ := slices.BinarySearchFunc(*list, e, compare)
	for ; i < len(*list) && compare((*list)[i], e) == 0; i++ {
		if other := (*list)[i]; other.Sent == e.Sent && other.Open == e.Open {
			return list, i
		}
	}
	return list, -1
}

// forget takes e out of the index.
func (s *Store) forget(e Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if list, i := s.find(e); i >= 0 {
		s.used -= (*list)[i].diskBytes()
		*list = slices.Delete(*list, i, i+1)
	}
}

// rename changes an entry, if it is still there. The change must keep its order.
func (s *Store) rename(from, to Entry) error {
	s.renaming.Lock()
	defer s.renaming.Unlock()
	return s.renameLocked(from, to)
}

func (s *Store) renameLocked(from, to Entry) error {
	s.mu.Lock()
	list, i := s.find(from)
	s.mu.Unlock()
	if i < 0 {
		return nil
	}
	err := s.FS.Rename(from.path(s.Dir), to.path(s.Dir))
	if errors.Is(err, fs.ErrNotExist) {
		s.forget(from) // somebody deleted it
		return nil
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used += to.diskBytes() - (*list)[i].diskBytes()
	(*list)[i] = to
	return nil
}

// Usage is the state of the ring.
type Usage struct {
	Bytes           int64
	Segments, Clips int
	Evicted         Evictions

	UnsentSegments, UnsentClips         int
	UnsentSegmentBytes, UnsentClipBytes int64
}

// Usage never waits for the disk.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := Usage{Bytes: s.used, Segments: len(s.segments), Clips: len(s.clips), Evicted: s.evicted}
	u.UnsentSegments, u.UnsentSegmentBytes = unsent(s.segments)
	u.UnsentClips, u.UnsentClipBytes = unsent(s.clips)
	return u
}

func unsent(entries []Entry) (files int, bytes int64) {
	for _, e := range entries {
		if !e.Sent && !e.Open {
			files, bytes = files+1, bytes+e.Size
		}
	}
	return files, bytes
}
