package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tare/tare/record/internal/idl"
)

// The sizes that the wire format fixes.
const (
	offsetBytes       = 4 // also of a length, a size prefix and a file identifier
	vtableHeaderBytes = 4 // the vtable's size and the table's
	maxInlineBytes    = 0xffff
	maxAlign          = 32
	minBytes          = 8 // of a record, not counting a size prefix
)

// A Type describes a table, struct, enum, union, vector, array, string or
// scalar. It never changes, and is safe for concurrent use.
type Type struct {
	kind       Kind
	name       string
	schema     *Schema // of a declared type
	attributes idl.Attributes
	// What a value takes in its parent: itself, or an offset.
	size, align uint32

	// Vectors and arrays.
	elem   *Type
	length uint32

	// Tables and structs.
	fields   []*Field // by id, the tags of unions included
	byName   map[string]*Field
	required []*Field
	key      *Field

	// Tables.
	identifier string // if it is the root_type
	layout     []slot // from the largest alignment down
	indirect   []slot // the fields that are not scalars, by id
	quads      []quad
	mostBytes  int // with every field set, up to maxInlineBytes

	// Enums and unions.
	members      []*Member // in the order of their bits
	memberBits   []uint64
	memberByName map[string]*Member
	bitFlags     bool
	ofUnion      bool  // it is a union's tag
	tag          *Type // of a union: the enum of its members and NONE
}

// Kind returns the kind of t.
func (t *Type) Kind() Kind { return t.kind }

// String returns the type as a schema would spell it: "MyGame.Monster", "[int16]".
func (t *Type) String() string {
	switch t.kind {
	case KindVector:
		return fmt.Sprintf("[%v]", t.elem)
	case KindArray:
		return fmt.Sprintf("[%v:%d]", t.elem, t.length)
	}
	return t.name
}

func (t *Type) shortName() string { return lastName(t.name) }

func lastName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// Elem returns the element type of a vector or array, or else nil.
func (t *Type) Elem() *Type { return t.elem }

// Len returns the length of an array, or else 0.
func (t *Type) Len() int { return int(t.length) }

// Fields returns the fields of a table or struct by id, deprecated ones
// included. A union is one field: its "_type" companion is not listed.
func (t *Type) Fields() []*Field {
	return slices.DeleteFunc(slices.Clone(t.fields), (*Field).isTag)
}

// Field returns the field of that name, or nil.
func (t *Type) Field(name string) *Field {
	if f := t.byName[name]; f != nil && !f.isTag() {
		return f
	}
	return nil
}

// Members returns the members of an enum or union. A union's NONE is not one.
func (t *Type) Members() []*Member { return slices.Clone(t.members) }

// Member returns the member of that name, or nil.
func (t *Type) Member(name string) *Member { return t.memberByName[name] }

func (t *Type) memberOf(bits uint64) *Member {
	if i, ok := slices.BinarySearch(t.memberBits, bits); ok {
		return t.members[i]
	}
	return nil
}

// Attribute returns the value of an attribute, and whether it was given.
func (t *Type) Attribute(name string) (string, bool) {
	value, ok := t.attributes[name]
	return value, ok
}

// A slot is what the inner loops need to know of a table's field.
type slot struct {
	id, size uint16
	align    uint8
	kind     Kind
}

// base is the element type of a vector or array, and otherwise t.
func (t *Type) base() *Type {
	if t.elem != nil {
		return t.elem
	}
	return t
}

// Scalars travel as bits: their little-endian bytes, extended with zeros.

func (t *Type) truncate(n uint64) uint64 { return n << (64 - 8*t.size) >> (64 - 8*t.size) }

// extend returns an integer's value, wrapped if it is too large for an int64.
func (t *Type) extend(bits uint64) int64 {
	if t.kind.signed() {
		return int64(bits) << (64 - 8*t.size) >> (64 - 8*t.size)
	}
	return int64(bits)
}

// A Field belongs to a table or a struct.
type Field struct {
	name       string
	owner, typ *Type
	attributes idl.Attributes
	id         uint32
	place      place

	defaultBits uint64
	defaultText []byte

	optional, required, deprecated bool

	// A union, or a vector of them, takes two ids: first its tags, then itself.
	tags, tagged *Field

	nested      *Type // the root of a nested_flatbuffer
	flex        bool
	hash        func([]byte) uint64
	vectorAlign uint32
}

// Name returns the field's name.
func (f *Field) Name() string { return f.name }

// String returns the field's name after its owner's.
func (f *Field) String() string { return f.owner.name + "." + f.name }

// Type returns the type of the field's values.
func (f *Field) Type() *Type { return f.typ }

// ID returns the field's id in a table, or its index in a struct.
func (f *Field) ID() int { return int(f.id) }

// Optional reports whether the field is a scalar declared "= null".
func (f *Field) Optional() bool { return f.optional }

// Required reports whether every record must have the field.
func (f *Field) Required() bool { return f.required }

// Deprecated reports whether the field is deprecated. No handle binds to such a
// field, but an edit and JSON keep its value.
func (f *Field) Deprecated() bool { return f.deprecated }

// Default returns what the field reads as when it is not set.
func (f *Field) Default() Value { return Object{typ: f.owner}.value(f) }

// Nested returns the root type of a nested_flatbuffer field, or else nil. Open
// the field's bytes with NoIdentifier, as flatc writes none there.
func (f *Field) Nested() *Type { return f.nested }

// Attribute returns the value of an attribute, and whether it was given.
func (f *Field) Attribute(name string) (string, bool) {
	value, ok := f.attributes[name]
	return value, ok
}

func (f *Field) isTag() bool { return f.tagged != nil }

// structOffset is where a struct's field begins.
func (f *Field) structOffset() uint32 { return f.place.fixed - 1 }

// A Member is a named value of an enum, or an alternative of a union.
type Member struct {
	name       string
	owner, typ *Type
	attributes idl.Attributes
	bits       uint64
	index      uint16 // among a union's members
}

const maxUnionMembers = 1 << 16

// Name returns the member's name.
func (m *Member) Name() string { return m.name }

// Value returns the member's number; that of a bit flag is its mask. Convert it
// to uint64 for an enum of that type.
func (m *Member) Value() int64 {
	if m.owner.tag != nil {
		return m.owner.tag.extend(m.bits)
	}
	return m.owner.extend(m.bits)
}

// Type returns the table, struct or string that a union's member holds, and nil
// for an enum's.
func (m *Member) Type() *Type { return m.typ }

// Attribute returns the value of an attribute, and whether it was given.
func (m *Member) Attribute(name string) (string, bool) {
	value, ok := m.attributes[name]
	return value, ok
}
