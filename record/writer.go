package record

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// A writer lays out one record from back to front, children before parents.
// A ref is the distance of a written thing from the record's end; 0 is none.
//
// flatbuffers.Builder does the buffer, alignment, strings, vectors and header.
// Tables are assembled here, since its EndObject compares each new vtable with
// every earlier one, which takes quadratic time on tables with optional fields.
type writer struct {
	fb       flatbuffers.Builder
	maxBytes int
	full     bool // maxBytes was passed, and nothing more is written
	scratch  []byte
	// The refs of vtables; most records have only a few.
	first []uint32
	later map[uint64]uint32 // by hash
}

var vtableSeed = maphash.MakeSeed()

func (w *writer) reset(maxBytes int) {
	w.fb.Reset()
	w.maxBytes, w.full, w.first = maxBytes, false, w.first[:0]
	const cheapToClear = 1024
	if w.later == nil || len(w.later) > cheapToClear {
		w.later = map[uint64]uint32{}
	}
	clear(w.later)
}

func (w *writer) ref() uint32 { return uint32(w.fb.Offset()) }

// from returns the written bytes from a ref on, until the next write.
func (w *writer) from(ref uint32) []byte { return w.fb.Bytes[len(w.fb.Bytes)-int(ref):] }

// room reports whether at least n more bytes may be written.
func (w *writer) room(n uint64) bool {
	const unmeasured = 1 << 17 // padding, and one vtable
	w.full = w.full || uint64(w.ref())+n > uint64(min(w.maxBytes, maxWriteBytes-unmeasured))
	return !w.full
}

func (w *writer) tooLarge() *pathError {
	return fault(ErrLimit, "larger than MaxBytes, which is %d", w.maxBytes)
}

func (w *writer) string(text []byte) uint32 {
	if !w.room(uint64(len(text))) {
		return 0
	}
	return uint32(w.fb.CreateByteString(text))
}

// packed writes the vector for f whose inline elements are raw.
func (w *writer) packed(f *Field, raw []byte) uint32 {
	if !w.room(uint64(len(raw))) {
		return 0
	}
	align := f.vectorAlign
	if f.nested != nil || f.flex {
		align = max(align, f.owner.schema.align)
	}
	w.fb.Prep(int(max(align, offsetBytes)), len(raw))
	ref := uint32(w.fb.CreateByteVector(raw))
	le.PutUint32(w.from(ref), uint32(len(raw))/f.typ.elem.size)
	return ref
}

// list writes the vector for f. Its cells are as for table.
func (w *writer) list(f *Field, items []cell, data []byte) uint32 {
	elem := f.typ.elem
	if !w.room(uint64(len(items)) * uint64(elem.size)) {
		return 0
	}
	w.fb.StartVector(int(elem.size), len(items), int(f.vectorAlign))
	for _, c := range slices.Backward(items) {
		w.place(elem, c.bits, data)
	}
	return uint32(w.fb.EndVector(len(items)))
}

// unionStruct writes a struct that stands alone.
func (w *writer) unionStruct(t *Type, raw []byte) uint32 {
	if !w.room(uint64(len(raw))) {
		return 0
	}
	w.fb.Prep(int(t.align), len(raw))
	return w.placeBytes(raw)
}

// table writes a table from a cell for each field. The bits of one that is
// staged are a scalar, the position of a struct in data, or a ref.
func (w *writer) table(t *Type, cells []cell, data []byte) (uint32, *pathError) {
	for _, f := range t.required {
		if cells[f.id].state != staged {
			return 0, missing(f)
		}
	}
	vtableRoom := vtableHeaderBytes + 2*len(cells)
	w.scratch = slices.Grow(zeroed(w.scratch[:0], vtableRoom), t.mostBytes+8)
	vtable, body := w.scratch, w.scratch[vtableRoom:cap(w.scratch)]
	size, align := assemble(t.layout, cells, vtable, body)
	if size > maxInlineBytes {
		return 0, fault(ErrLimit, "the fields take more than the %d bytes that a table holds", maxInlineBytes)
	}
	if !w.room(uint64(size)) {
		return 0, w.tooLarge()
	}
	w.fb.Prep(max(int(align), offsetBytes), size-offsetBytes)
	ref := w.ref() + uint32(size)
	for _, s := range t.indirect {
		switch pos := le.Uint16(vtable[vtableHeaderBytes+2*int(s.id):]); {
		case pos == 0:
		case s.kind == KindStruct:
			copy(body[pos:], data[cells[s.id].bits:][:s.size])
		default:
			le.PutUint32(body[pos:], ref-uint32(pos)-uint32(cells[s.id].bits))
		}
	}
	w.fb.CreateByteVector(body[offsetBytes:size]) // the vtable's offset replaces the length

	for len(vtable) > vtableHeaderBytes && le.Uint16(vtable[len(vtable)-2:]) == 0 {
		vtable = vtable[:len(vtable)-2]
	}
	le.PutUint32(vtable, uint32(len(vtable))|uint32(size)<<16)
	vtableRef := w.share(vtable)
	le.PutUint32(w.from(ref), vtableRef-ref)
	return ref, nil
}

// assemble gives each staged field its place, in an order that needs no padding,
// and stores the scalars. It stores eight bytes for any field, and the next one
// overwrites the excess, which keeps cases and calls out of the loop.
func assemble(layout []slot, cells []cell, vtable, body []byte) (size int, align uint8) {
	size = offsetBytes
	for _, s := range layout {
		if c := &cells[s.id]; c.state == staged && size <= maxInlineBytes {
			at := vtableHeaderBytes + 2*int(s.id)
			le.PutUint16(vtable[at:at+2], uint16(size))
			le.PutUint64(body[size:size+8], c.bits)
			size, align = size+int(s.size), max(align, s.align)
		}
	}
	return size, align
}

// share returns the ref of a vtable, and writes it if it is the first of its kind.
func (w *writer) share(vtable []byte) uint32 {
	for _, ref := range w.first {
		if bytes.HasPrefix(w.from(ref), vtable) {
			return ref
		}
	}
	const fewEnoughToSearch = 8
	if len(w.first) < fewEnoughToSearch {
		w.first = append(w.first, w.placeBytes(vtable))
		return w.ref()
	}
	hash := maphash.Bytes(vtableSeed, vtable)
	if ref := w.later[hash]; bytes.HasPrefix(w.from(ref), vtable) {
		return ref
	}
	w.later[hash] = w.placeBytes(vtable)
	return w.ref()
}

func missing(f *Field) *pathError {
	return fault(ErrInvalid, "it is required, and not set").inField(f)
}

// place writes an element, for which room has been prepared.
func (w *writer) place(t *Type, bits uint64, data []byte) {
	switch {
	case t.kind == KindStruct:
		w.placeBytes(data[bits:][:t.size])
	case t.size == 1:
		w.fb.PlaceUint8(uint8(bits))
	case t.size == 2:
		w.fb.PlaceUint16(uint16(bits))
	case t.size == 8:
		w.fb.PlaceUint64(bits)
	case t.kind.scalar() || bits == 0: // a union that is NONE has no ref
		w.fb.PlaceUint32(uint32(bits))
	default:
		w.fb.PlaceUint32(w.ref() + offsetBytes - uint32(bits))
	}
}

func (w *writer) placeBytes(raw []byte) (ref uint32) {
	w.fb.Prep(1, len(raw))
	for ; len(raw) >= 8; raw = raw[:len(raw)-8] {
		w.fb.PlaceUint64(le.Uint64(raw[len(raw)-8:]))
	}
	for _, b := range slices.Backward(raw) {
		w.fb.PlaceByte(b)
	}
	return w.ref()
}

// finish writes the header, and returns the record until the next reset.
func (w *writer) finish(t *Type, root uint32, opts Options) ([]byte, *pathError) {
	if !w.room(0) {
		return nil, w.tooLarge()
	}
	offset, identifier := flatbuffers.UOffsetT(root), stringBytes(t.schema.identifier)
	switch plain := opts.NoIdentifier || len(identifier) == 0; {
	case plain && opts.SizePrefixed:
		w.fb.FinishSizePrefixed(offset)
	case plain:
		w.fb.Finish(offset)
	case opts.SizePrefixed:
		w.fb.FinishSizePrefixedWithFileIdentifier(offset, identifier)
	default:
		w.fb.FinishWithFileIdentifier(offset, identifier)
	}
	if !w.room(0) {
		return nil, w.tooLarge()
	}
	return w.fb.FinishedBytes(), nil
}

// sortByKey orders the cells of a list of tables or structs, if they have a key.
func (w *writer) sortByKey(t *Type, items []cell, data []byte) {
	if t.key == nil || w.full {
		return
	}
	// Position 0 would mean "no table", so look from one byte earlier.
	key, size := t.key, w.ref()+1
	w.fb.Prep(1, 1)
	written := w.from(size)
	keyOf := func(c cell) Value {
		if t.kind == KindStruct {
			return valueAt(key.typ, data[c.bits:][:t.size], key.structOffset())
		}
		return tableAt(t, written, size-uint32(c.bits)).value(key)
	}
	slices.SortStableFunc(items, func(a, b cell) int { return compareKeys(keyOf(a), keyOf(b)) })
}

func compareKeys(a, b Value) (order int) {
	switch kind := a.typ.kind; {
	case kind == KindString:
		return bytes.Compare(a.Bytes(), b.Bytes())
	case kind.float():
		return cmp.Compare(a.Float(), b.Float())
	case kind.signed():
		return cmp.Compare(a.Int(), b.Int())
	case kind.scalar():
		return cmp.Compare(a.bits, b.bits)
	case !a.set || !b.set:
		return cmp.Compare(boolBits(a.set), boolBits(b.set))
	case kind == KindArray:
		for i := uint32(0); i < a.at.size && order == 0; i++ {
			order = compareKeys(a.index(i), b.index(i))
		}
	default:
		for i := 0; i < len(a.typ.fields) && order == 0; i++ {
			f := a.typ.fields[i]
			offset := f.structOffset()
			order = compareKeys(valueAt(f.typ, a.buf, a.at.pos+offset), valueAt(f.typ, b.buf, b.at.pos+offset))
		}
	}
	return order
}

// zeroed appends n zero elements. Unlike append with make, it does not allocate
// under the race detector either.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s, n)[:len(s)+n]
	clear(s[len(s)-n:])
	return s
}
