package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"unsafe"
)

// An Object is a table or a struct within a record. It borrows the record's
// bytes, and is valid for as long as they stay as they are.
//
// Reading is safe whatever the bytes hold: a field that would leave the record
// reads as not set. Offsets lead only forwards, so no walk goes round in a
// circle. [Type.Verify] says whether all is well, and bounds a whole walk.
type Object struct {
	// Four words in at most four fields is the most that the compiler keeps in
	// registers. A slice would not fit; that is why this package uses unsafe.
	base   unsafe.Pointer // the record's first byte
	typ    *Type
	at     span // size is the record's, below 2 GiB, or 0 if there is no object
	vtable span // lies within the record, and its size is even; empty for a struct
}

type span struct{ pos, size uint32 }

// A place says how to find a field from its object's position. One test serves
// tables and structs: a table's field has a slot in the vtable, and a struct's
// has a fixed offset. Offset 0 means "not set", so a struct's position is that
// of the byte before it.
type place struct{ slot, fixed uint32 }

var le = binary.LittleEndian

// Open returns the root of a record, after a glance at its header. It takes the
// same few nanoseconds for any record. T must be a table.
//
// If t is the root_type and the schema has a file_identifier, the record must
// have it too.
func (t *Type) Open(record []byte) (Object, error) {
	if t != nil && t.kind == KindTable && len(record) >= minBytes && len(record) <= maxReadBytes && t.identifies(record) {
		if o := tableAt(t, record, follow(record, 0)); o.IsSet() {
			return o, nil
		}
	}
	return t.OpenWith(record, Options{})
}

// OpenWith is [Type.Open] with options. Of the limits, it applies MaxBytes.
func (t *Type) OpenWith(record []byte, opts Options) (Object, error) {
	if t == nil || t.kind != KindTable {
		return Object{typ: t}, notTable(t)
	}
	size, start := uint64(len(record)), 0
	if opts.SizePrefixed && size >= offsetBytes {
		size, start = offsetBytes+uint64(le.Uint32(record)), offsetBytes
	}
	switch limit := opts.bytes(maxReadBytes); {
	case size > uint64(len(record)):
		return Object{typ: t}, fault(ErrInvalid, "the size prefix says %d bytes, and %d follow", size-offsetBytes, len(record)-offsetBytes)
	case size > uint64(limit):
		return Object{typ: t}, fault(ErrLimit, "%d bytes, and MaxBytes is %d", size, limit)
	}
	record = record[:size]
	switch header := record[start:]; {
	case len(header) < minBytes:
		return Object{typ: t}, fault(ErrInvalid, "%d bytes are too few", len(header))
	case !opts.NoIdentifier && !t.identifies(header):
		return Object{typ: t}, fault(ErrInvalid, "the file identifier is %q, not %q", header[4:8], t.identifier)
	}
	o := tableAt(t, record, follow(record, uint32(start)))
	if !o.IsSet() {
		return o, fault(ErrInvalid, "the root table lies outside the %d bytes", size)
	}
	return o, nil
}

func notTable(t *Type) error {
	if t == nil {
		return errors.New("record: the type is nil, as Root is for a schema with no root_type")
	}
	return fmt.Errorf("record: the root of a record is a table, and %v is not", t)
}

func (t *Type) identifies(header []byte) bool {
	return len(t.identifier) != 4 || string(header[4:8]) == t.identifier[:4]
}

// nestedRoot opens the bytes of a nested_flatbuffer, which need no identifier.
func nestedRoot(t *Type, record []byte) Object { return tableAt(t, record, follow(record, 0)) }

// follow returns where the offset at pos points, if four bytes fit there. It
// returns 0 if not, or if pos is not within buf. No offset can point to 0.
func follow(buf []byte, pos uint32) uint32 {
	if uint64(pos)+offsetBytes <= uint64(len(buf)) {
		if offset := load32(buf, pos); offset-1 < uint32(len(buf))-offsetBytes-pos {
			return pos + offset
		}
	}
	return 0
}

// tableAt returns the table at a position that follow gave.
func tableAt(t *Type, buf []byte, pos uint32) Object {
	if pos != 0 {
		size := uint32(len(buf))
		// A difference that wraps is 2 GiB or more, and so out of range.
		if vtable := pos - load32(buf, pos); vtable <= size-vtableHeaderBytes {
			if n := load32(buf, vtable) & 0xffff; n >= vtableHeaderBytes && n%2 == 0 && n <= size-vtable {
				return Object{unsafe.Pointer(unsafe.SliceData(buf)), t, span{pos, size}, span{vtable, n}}
			}
		}
	}
	return Object{typ: t}
}

func structAt(t *Type, buf []byte, pos uint32) Object {
	if uint64(pos)+uint64(t.size) > uint64(len(buf)) {
		return Object{typ: t}
	}
	return Object{base: unsafe.Pointer(unsafe.SliceData(buf)), typ: t, at: span{pos - 1, uint32(len(buf))}}
}

// vectorAt returns the first element and the length of the vector or string at
// a position that follow gave, or zeros if it does not fit.
func vectorAt(buf []byte, pos, elemBytes uint32) (start, n uint32) {
	if pos != 0 {
		start, n = pos+offsetBytes, load32(buf, pos)
		if uint64(start)+uint64(n)*uint64(elemBytes) <= uint64(len(buf)) {
			return start, n
		}
	}
	return 0, 0
}

// Type returns the object's type.
func (o Object) Type() *Type { return o.typ }

// IsSet reports whether the object exists. One that does not can still be read:
// all its fields have their defaults.
func (o Object) IsSet() bool { return o.at.size != 0 }

// Record returns all of the record that o is part of, with its size prefix if
// it has one.
func (o Object) Record() []byte { return unsafe.Slice((*byte)(o.base), o.at.size) }

func (o Object) structBytes() []byte { return o.Record()[o.at.pos+1:][:o.typ.size] }

// find returns the position of a field of size bytes, or 0.
func (o Object) find(p place, size uint32) uint32 {
	offset := p.fixed
	if p.slot < o.vtable.size {
		offset = uint32(loadSlot(o.base, o.vtable.pos+p.slot))
	}
	if offset != 0 && o.at.pos+offset+size <= o.at.size {
		return o.at.pos + offset
	}
	return 0
}

// Lookup reads a field by its name, and reports whether the type has such a
// field. It does not allocate, but is several times slower than a handle.
func (o Object) Lookup(name string) (Value, bool) {
	if o.typ != nil {
		if f := o.typ.Field(name); f != nil {
			return o.value(f), true
		}
	}
	return Value{}, false
}

// Get reads a field of o's type, and panics if given another type's.
func (o Object) Get(f *Field) Value {
	if f == nil || f.owner != o.typ {
		panic(misuse{f, o.typ})
	}
	return o.value(f)
}

// All visits the fields that are not deprecated, set or not, by id.
func (o Object) All() iter.Seq2[*Field, Value] {
	return func(yield func(*Field, Value) bool) {
		if o.typ == nil {
			return
		}
		for _, f := range o.typ.fields {
			if !f.isTag() && !f.deprecated && !yield(f, o.value(f)) {
				return
			}
		}
	}
}

// unknownField returns the first id that is set in o and not in its schema.
func (o Object) unknownField() (id uint32, found bool) {
	for id = uint32(len(o.typ.fields)); vtableHeaderBytes+2*id < o.vtable.size; id++ {
		if loadSlot(o.base, o.vtable.pos+vtableHeaderBytes+2*id) != 0 {
			return id, true
		}
	}
	return 0, false
}
