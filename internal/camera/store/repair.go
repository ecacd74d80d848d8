package store

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/tare/tare/internal/camera/mp4"
	"github.com/tare/tare/internal/camera/timeline"
	"github.com/tare/tare/internal/vfs"
)

// survey is what a segment holds before its first damage.
type survey struct {
	frames int64
	bytes  int64
	ticks  int64
	damage error
}

func millis(ticks int64) uint32 {
	const perMilli = timeline.Rate / 1000
	return uint32((ticks + perMilli/2) / perMilli)
}

func surveySegment(r *mp4.Reader, file vfs.File, size int64) (s survey, err error) {
	defer func() { _ = file.DropCache(0, 0) }()
	for err = r.Open(file, size); err == nil; {
		var sample mp4.Sample
		if sample, err = r.Next(); err == nil {
			s.frames, s.bytes, s.ticks = s.frames+1, r.Offset(), sample.Decode+int64(sample.Duration)
		}
	}
	if errors.Is(err, mp4.ErrDamaged) {
		s.damage = err
	} else if !errors.Is(err, io.EOF) {
		return s, err
	}
	return s, nil
}

// repairAll closes every open segment that it can. The rest wait for next time.
func (s *Store) repairAll() {
	var open []Entry
	s.mu.Lock()
	for _, e := range s.segments {
		if e.Open {
			open = append(open, e)
		}
	}
	s.mu.Unlock()
	for _, e := range open {
		if frames, err := s.repair(e); err != nil {
			s.Log.Error("cannot repair an unfinished segment", "file", e.Name(), "error", err)
		} else {
			s.Log.Info("repaired an unfinished segment", "file", e.Name(), "frames", frames)
		}
	}
}

// repair cuts an open segment after its last whole frame and closes it, or
// removes it if it has none. Each step may be repeated after another power cut.
func (s *Store) repair(e Entry) (frames int64, err error) {
	file, err := s.FS.OpenFile(e.path(s.Dir), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		s.forget(e)
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return 0, err
	}
	// After a failed sync the page cache may show what the disk does not hold.
	_ = file.DropCache(0, 0)
	found, err := surveySegment(new(mp4.Reader), file, size)
	if err != nil {
		return 0, err
	}
	if found.frames == 0 {
		s.renaming.Lock()
		defer s.renaming.Unlock()
		s.forget(e)
		return 0, s.FS.Remove(e.path(s.Dir))
	}
	if err := file.Truncate(found.bytes); err != nil {
		return 0, err
	}
	if err := file.Sync(); err != nil {
		return 0, err
	}
	return found.frames, s.finish(e, found.bytes, found.ticks)
}

// finish gives a segment, which must be synced, its final name.
func (s *Store) finish(e Entry, size, ticks int64) error {
	closed := e
	closed.Open, closed.Size, closed.Millis = false, size, millis(ticks)
	defer s.announce()
	return s.WithRoom(func() error { return s.rename(e, closed) })
}
