package flex

import (
	"bytes"
	"math"
	"math/bits"
	"slices"

	"github.com/tare/tare/record/internal/lex"
)

// An Encoder turns JSON into FlexBuffers. It can be used again and again.
type Encoder struct {
	out []byte
	// The elements of the vectors and the maps that are open.
	items   []item
	entries []entry
}

// An item is a value that awaits its slot.
type item struct {
	bits  uint64 // a scalar, or the position of the data
	kind  byte
	width uint8 // of the data's slots
}

type entry struct {
	key        lex.Token
	name, item item
}

// Encode consumes one JSON value that nests at most depth levels. The result is
// valid until the next call; errors are left in s.
func (e *Encoder) Encode(s *lex.Scanner, depth int) []byte {
	e.out = e.out[:0]
	root := e.value(s, depth)
	width := e.place(root)
	e.out = append(e.out, root.packed(width), width)
	return e.out
}

func (e *Encoder) value(s *lex.Scanner, depth int) item {
	if s.At('[') || s.At('{') {
		return e.container(s, depth)
	}
	tok := s.Literal("a value")
	switch {
	case tok.Kind == lex.String:
		width := e.place(unsigned(len(tok.Text)))
		return e.text(typeString, tok.Text, width)
	case tok.Is("null"):
		return item{kind: typeNull}
	case tok.Is("true"):
		return item{kind: typeBool, bits: 1}
	case tok.Is("false"):
		return item{kind: typeBool}
	}
	switch n, negative, err := lex.ParseInteger(tok.Text); {
	case err != nil:
	case negative && n <= 1<<63:
		return item{kind: typeInt, bits: -n}
	case !negative && n < 1<<63:
		return item{kind: typeInt, bits: n}
	case !negative:
		return item{kind: typeUint, bits: n}
	}
	x, err := lex.ParseFloat(tok.Text, 64)
	if err != nil {
		s.Fail(tok.Offset, "expected a value, found %v", tok)
	}
	return item{kind: typeFloat, bits: math.Float64bits(x)}
}

func (e *Encoder) text(kind byte, text []byte, width uint8) item {
	it := item{uint64(len(e.out)), kind, width}
	e.out = append(append(e.out, text...), 0)
	return it
}

func unsigned(n int) item { return item{kind: typeUint, bits: uint64(n)} }

func (e *Encoder) container(s *lex.Scanner, depth int) item {
	if depth <= 0 {
		s.Fail(s.Tok.Offset, "the value is nested too deep")
	}
	mark, kind := len(e.items), byte(typeVector)
	var n int
	if s.Accept('{') {
		kind, n = typeMap, e.mapSlots(s, depth)
	} else {
		n = e.vectorSlots(s, depth)
	}
	result := e.vector(kind, e.items[mark:], n)
	for _, it := range e.items[len(e.items)-n:] {
		e.out = append(e.out, it.packed(result.width))
	}
	e.items = e.items[:mark]
	return result
}

// vectorSlots pushes a vector's length and its n elements.
func (e *Encoder) vectorSlots(s *lex.Scanner, depth int) (n int) {
	mark := len(e.items)
	e.items = append(e.items, item{})
	for s.Expect('['); s.More(n, ']'); n++ {
		it := e.value(s, depth-1)
		e.items = append(e.items, it)
	}
	e.items[mark] = unsigned(n)
	return n
}

// mapSlots writes a map's keys, and pushes its header and its n values.
func (e *Encoder) mapSlots(s *lex.Scanner, depth int) (n int) {
	mark := len(e.entries)
	for ; s.More(n, '}'); n++ {
		key := s.Key()
		if bytes.IndexByte(key.Text, 0) >= 0 {
			s.Fail(key.Offset, "a key of a FlexBuffer cannot hold a zero byte")
		}
		next := entry{key, e.text(typeKey, key.Text, 1), e.value(s, depth-1)}
		e.entries = append(e.entries, next)
	}
	entries, start := e.entries[mark:], len(e.items)
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.key.Text, b.key.Text) })
	e.items = append(e.items, unsigned(n))
	for i, next := range entries {
		if i > 0 && bytes.Equal(next.key.Text, entries[i-1].key.Text) {
			s.Fail(next.key.Offset, "the key %q is given twice", lex.Clip(next.key.Text))
		}
		e.items = append(e.items, next.name)
	}
	keys := e.vector(typeVectorKey, e.items[start:], n)
	e.items = append(e.items[:start], keys, unsigned(int(keys.width)), unsigned(n))
	for _, next := range entries {
		e.items = append(e.items, next.item)
	}
	clear(entries) // lets go of the text
	e.entries = e.entries[:mark]
	return n
}

// vector writes slots, of which the last n are the elements.
func (e *Encoder) vector(kind byte, slots []item, n int) item {
	width := e.place(slots...)
	return item{uint64(len(e.out) - n*int(width)), kind, width}
}

// place writes slots of the least width that holds them all, and returns it.
func (e *Encoder) place(items ...item) uint8 {
	start := len(e.out)
	for width := 1; ; width *= 2 {
		var padding [8]byte
		e.out = append(e.out[:start], padding[:-start&(width-1)]...)
		fits := true
		for i := 0; i < len(items) && fits; i++ {
			var slot uint64
			slot, fits = items[i].slot(len(e.out), width)
			for b := range width {
				e.out = append(e.out, byte(slot>>(8*b)))
			}
		}
		if fits {
			return uint8(width)
		}
	}
}

func (it item) inline() bool { return it.kind <= typeFloat || it.kind == typeBool }

func (it item) slot(at, width int) (slot uint64, fits bool) {
	spare := 64 - 8*width
	switch {
	case it.kind == typeInt:
		return it.bits, int64(it.bits)<<spare>>spare == int64(it.bits)
	case it.kind == typeFloat && width < 8:
		x := math.Float64frombits(it.bits)
		return uint64(math.Float32bits(float32(x))), width == 4 && float64(float32(x)) == x
	case it.inline():
		slot = it.bits
	default:
		slot = uint64(at) - it.bits
	}
	return slot, slot<<spare>>spare == slot
}

func (it item) packed(slotWidth uint8) byte {
	if it.inline() {
		it.width = slotWidth
	}
	return it.kind<<2 | byte(bits.TrailingZeros8(it.width))
}
