package goruntime

import "slices"

const (
	// ArenaBytes is the unit in which the heap takes address space.
	ArenaBytes = 64 << 20
	pageBytes  = 8 << 10

	maxArenas = 1 << 16 // 4 TiB
	maxSpans  = 1 << 26 // 512 GiB of the smallest

	spanInUse  = 1
	spanManual = 2
)

// Arenas returns the start of each of the heap's arenas, in order.
func (r *Runtime) Arenas() ([]uint64, error) {
	array, n, err := r.slice(r.Globals.HeapArenas, maxArenas)
	if err != nil {
		return nil, err
	}
	raw := make(record, 8*n)
	if err := r.read(raw, array); err != nil {
		return nil, err
	}
	var base uint64
	if r.arch == "amd64" {
		base = 0xffff800000000000 // so that negative addresses have an index
	}
	starts := make([]uint64, n)
	for i := range starts {
		if starts[i] = raw.u64(8*i)*ArenaBytes + base; starts[i] >= addressSpace {
			return nil, ErrNonsense
		}
	}
	slices.Sort(starts)
	return starts, nil
}

// A SpanKind is what a span is used for.
type SpanKind uint8

// The kinds of span.
const (
	Objects SpanKind = iota
	Stacks
	Metadata // the collector's work buffers
)

// A Span is a run of heap pages that is in use.
type Span struct {
	Start, End  uint64
	Kind        SpanKind
	ObjectBytes int64 // the size of one slot
	UsedBytes   int64 // in slots that are allocated
	Large       bool  // it holds one object
	Survivor    bool  // it is Large, and a collection has found that object live
}

// Spans visits every span that is in use, in constant memory. A span that
// changes while it is read may be left out.
func (r *Runtime) Spans(visit func(Span)) error {
	// The runtime allocates span records side by side, so one read gets many.
	const batch, window, maxGap = 8 << 10, 256 << 10, 4 << 10
	array, n, err := r.slice(r.Globals.AllSpans, maxSpans)
	if err != nil {
		return err
	}
	size := uint64(r.Layout.Span.ElemSize + 8)
	addrs, buf := make(record, 8*batch), make(record, window)
	for done := uint64(0); done < n; done += batch {
		count := int(min(batch, n-done))
		if err := r.read(addrs[:8*count], array+8*done); err != nil {
			return err
		}
		for i := 0; i < count; {
			start, next := addrs.u64(8*i), i+1
			for next < count && addrs.u64(8*next)-addrs.u64(8*next-8) < maxGap && addrs.u64(8*next)-start <= window-size {
				next++
			}
			if err := r.read(buf[:addrs.u64(8*next-8)-start+size], start); err != nil {
				return err
			}
			for ; i < next; i++ {
				if span, ok := r.span(buf[addrs.u64(8*i)-start:]); ok {
					visit(span)
				}
			}
		}
	}
	return nil
}

func (r *Runtime) span(raw record) (s Span, ok bool) {
	l := &r.Layout.Span
	start, pages, slot := raw.u64(l.Start), raw.u64(l.Pages), raw.u64(l.ElemSize)
	if start%pageBytes != 0 || start >= addressSpace || pages > addressSpace/pageBytes || slot > pages*pageBytes {
		return s, false
	}
	s = Span{Start: start, End: start + pages*pageBytes, ObjectBytes: int64(slot)}
	switch raw[l.State] {
	case spanInUse:
		s.UsedBytes = int64(min(raw.u16(l.AllocCount)*slot, pages*pageBytes))
		s.Large = raw[l.Class]>>1 == 0
		// Allocation moves freeindex past the object; sweeping moves it back.
		s.Survivor = s.Large && raw.u16(l.FreeIndex) == 0
	case spanManual:
		if s.Kind = Stacks; slot == 0 {
			s.Kind = Metadata
		}
	default:
		return s, false
	}
	return s, true
}
