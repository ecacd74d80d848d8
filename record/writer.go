package record

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
)

// A writer lays out one record. Once its buffer is full, each ref that it returns is 0.
//
// It does not use flatbuffers.Builder, which pads and stores a byte at a time, and
// whose sharing of vtables takes quadratic time on tables with optional fields.
type writer struct {
	buffer
	scratch []byte
	// The refs of vtables; most records have only a few.
	first []uint32
	later map[uint64]uint32 // by hash
}

var vtableSeed = maphash.MakeSeed()

func (w *writer) reset(maxBytes int) {
	w.buffer.reset(maxBytes)
	w.first = w.first[:0]
	const cheapToClear = 1024
	if w.later == nil || len(w.later) > cheapToClear {
		w.later = map[uint64]uint32{}
	}
	clear(w.later)
}

func (w *writer) string(text []byte) uint32 {
	out := w.prepend(offsetBytes, uint64(len(text))+1, offsetBytes)
	if out == nil {
		return 0
	}
	le.PutUint32(out, uint32(len(text)))
	copy(out[offsetBytes:], text)
	return w.ref
}

// packed writes the vector for f whose inline elements are raw.
func (w *writer) packed(f *Field, raw []byte) uint32 {
	align := max(f.vectorAlign, offsetBytes)
	if f.nested != nil || f.flex {
		align = max(align, f.owner.schema.align)
	}
	out := w.prepend(offsetBytes, uint64(len(raw)), align)
	if out == nil {
		return 0
	}
	le.PutUint32(out, uint32(len(raw))/f.typ.elem.size)
	copy(out[offsetBytes:], raw)
	return w.ref
}

// strings writes the vector for f that Builder.newStrings laid out.
func (w *writer) strings(f *Field, whole []byte) uint32 {
	out := w.prepend(offsetBytes, uint64(len(whole)-offsetBytes), max(f.vectorAlign, offsetBytes))
	if out == nil {
		return 0
	}
	copy(out, whole)
	return w.ref
}

// list writes the vector for f. Its cells are as for table.
func (w *writer) list(f *Field, items []cell, data []byte) uint32 {
	elem := f.typ.elem
	out := w.prepend(offsetBytes, uint64(len(items))*uint64(elem.size), max(f.vectorAlign, offsetBytes))
	if out == nil {
		return 0
	}
	le.PutUint32(out, uint32(len(items)))
	pos := uint32(offsetBytes)
	for _, c := range items {
		switch {
		case elem.kind == KindStruct:
			copy(out[pos:], data[c.bits:][:elem.size])
		case elem.kind.scalar():
			putBits(out[pos:][:elem.size], c.bits)
		case c.bits != 0: // a union that is NONE has no ref
			le.PutUint32(out[pos:], w.ref-pos-uint32(c.bits))
		}
		pos += elem.size
	}
	return w.ref
}

// raw writes a vtable, or a struct that stands alone.
func (w *writer) raw(data []byte, align uint32) uint32 {
	out := w.prepend(0, uint64(len(data)), align)
	if out == nil {
		return 0
	}
	copy(out, data)
	return w.ref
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
	if need := vtableRoom + t.mostBytes + 8; len(w.scratch) < need {
		w.scratch = make([]byte, need)
	}
	vtable, body := w.scratch[:vtableRoom], w.scratch[vtableRoom:]
	size, align := assemble(t.layout, cells, vtable, body)
	if size > maxInlineBytes {
		return 0, fault(ErrLimit, "the fields take more than the %d bytes that a table holds", maxInlineBytes)
	}
	out := w.prepend(offsetBytes, uint64(size-offsetBytes), max(uint32(align), offsetBytes))
	if out == nil {
		return 0, w.tooLarge()
	}
	copy(out, body[:size])
	ref := w.ref
	for _, s := range t.indirect {
		switch pos := le.Uint16(vtable[vtableHeaderBytes+2*int(s.id):]); {
		case pos == 0:
		case s.kind == KindStruct:
			copy(out[pos:], data[cells[s.id].bits:][:s.size])
		default:
			le.PutUint32(out[pos:], ref-uint32(pos)-uint32(cells[s.id].bits))
		}
	}

	for len(vtable) > vtableHeaderBytes && le.Uint16(vtable[len(vtable)-2:]) == 0 {
		vtable = vtable[:len(vtable)-2]
	}
	le.PutUint32(vtable, uint32(len(vtable))|uint32(size)<<16)
	vtableRef := w.share(vtable)
	if w.full {
		return 0, w.tooLarge()
	}
	le.PutUint32(w.from(ref), vtableRef-ref)
	return ref, nil
}

// assemble gives each staged field its place, in an order that needs no padding,
// and stores the scalars. It stores eight bytes for any field, and the next one
// overwrites the excess, which keeps cases and calls out of the loop.
func assemble(layout []slot, cells []cell, vtable, body []byte) (size int, align uint8) {
	size = offsetBytes
	for _, s := range layout {
		at, offset := vtableHeaderBytes+2*int(s.id), 0
		if c := &cells[s.id]; c.state == staged && size <= maxInlineBytes {
			le.PutUint64(body[size:size+8], c.bits)
			offset, size, align = size, size+int(s.size), max(align, s.align)
		}
		le.PutUint16(vtable[at:at+2], uint16(offset))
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
		w.first = append(w.first, w.raw(vtable, 2))
		return w.ref
	}
	hash := maphash.Bytes(vtableSeed, vtable)
	if ref := w.later[hash]; bytes.HasPrefix(w.from(ref), vtable) {
		return ref
	}
	w.later[hash] = w.raw(vtable, 2)
	return w.ref
}

func missing(f *Field) *pathError {
	return fault(ErrInvalid, "it is required, and not set").inField(f)
}

// finish writes the header, and returns the record until the next reset.
func (w *writer) finish(t *Type, root uint32, opts *Options) ([]byte, *pathError) {
	start, identifier := uint32(0), t.schema.identifier
	if opts.SizePrefixed {
		start = offsetBytes
	}
	if opts.NoIdentifier {
		identifier = ""
	}
	out := w.prepend(0, uint64(start)+offsetBytes+uint64(len(identifier)), w.align)
	if out == nil {
		return nil, w.tooLarge()
	}
	le.PutUint32(out, w.ref-offsetBytes) // the root's offset overwrites it, unless it is wanted
	le.PutUint32(out[start:], w.ref-start-root)
	copy(out[start+offsetBytes:], identifier)
	return out, nil
}

// sortByKey orders the cells of a list of tables or structs, if they have a key.
func (w *writer) sortByKey(t *Type, items []cell, data []byte) {
	// Position 0 would mean "no table", so look from one byte earlier.
	key, size := t.key, w.ref+1
	if key == nil || uint64(size) > w.ready && !w.grow(uint64(size)) {
		return
	}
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
