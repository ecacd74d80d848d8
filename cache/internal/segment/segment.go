package segment

import (
	"sync/atomic"
	"unsafe"

	"github.com/tare/tare/cache/internal/record"
)

const (
	// MaxBytes is the largest segment, and the distance between two. Sweeping
	// one takes about a millisecond at worst, and the unused end of one wastes
	// under 1% with 4 KiB values.
	MaxBytes = 512 << 10

	// HeaderBytes is what a segment takes before its first record.
	HeaderBytes = 64

	claimed = -1 // in pins: the segment is being swept
)

// A Segment is the header of a run of records, which follow it in memory.
//
// Unless a method says otherwise, only the segment's holder may call it: the
// one who opened or claimed it.
type Segment struct {
	deadline atomic.Int64 // the latest of its records
	due      int64        // what deadline was when it was filed
	dead     atomic.Int32 // bytes of records that were dropped
	mark     atomic.Int32 // when dead reaches this, the segment is filed anew
	pins     atomic.Int32
	size     atomic.Int32
	slot     uint32
	used     int32 // bytes of records
	expiring int32 // bytes of records that have a deadline
	links    [2]link
	queue    Queue
	shelf    uint8
	solid    bool
}

var _ [HeaderBytes - unsafe.Sizeof(Segment{})]byte

func segmentAt(mem []byte) *Segment { return (*Segment)(unsafe.Pointer(&mem[0])) }

// Room returns the bytes that can still be appended. A nil segment has none.
func (s *Segment) Room() int {
	if s == nil {
		return 0
	}
	return int(s.size.Load()-s.used) - HeaderBytes
}

// Used returns the bytes of its records, dead or alive.
func (s *Segment) Used() int { return int(s.used) }

// Live returns the bytes of its records that were not dropped.
func (s *Segment) Live() int { return int(s.used - s.dead.Load()) }

// Solid reports whether the segment was given over to a single piece.
func (s *Segment) Solid() bool { return s.solid }

// At returns the record that starts n bytes after the header. For a solid
// segment, n is zero.
func (s *Segment) At(n int) (record.Loc, record.Record) {
	mem := unsafe.Slice((*byte)(unsafe.Pointer(s)), s.size.Load())
	return record.Loc(s.slot)*MaxBytes + record.Loc(HeaderBytes+n), mem[HeaderBytes+n:]
}

// Append takes n bytes of the room, for a record with that deadline or none.
func (s *Segment) Append(n int, deadline int64) (record.Loc, record.Record) {
	loc, rec := s.At(int(s.used))
	s.used += int32(n)
	if deadline != 0 {
		s.expiring += int32(n)
		s.Extend(deadline)
	}
	return loc, rec[:n]
}

// AppendSolid is Append for a piece that is to have the segment to itself.
func (s *Segment) AppendSolid(n int, deadline int64) (record.Loc, record.Record) {
	s.solid = true
	return s.Append(n, deadline)
}

// Extend notes a record's new deadline. Anyone who holds the record's lock may
// call it.
func (s *Segment) Extend(deadline int64) {
	// Rounding up to a millisecond saves most of the writes.
	for old := s.deadline.Load(); old < deadline; old = s.deadline.Load() {
		s.deadline.CompareAndSwap(old, deadline|(1<<20-1))
	}
}

// Pinned reports whether a reader has borrowed from the segment. Anyone who
// holds the lock of one of its records may call it.
func (s *Segment) Pinned() bool { return s.pins.Load() > 0 }

// Rewind makes Append start again from the front of a claimed segment, so that
// a sweep can slide the records that survive over those it has passed.
func (s *Segment) Rewind() {
	s.used, s.expiring = 0, 0
	s.deadline.Store(0)
}
