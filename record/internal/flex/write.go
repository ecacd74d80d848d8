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
	out   []byte
	stack []entry // of the containers that are open
	slots []item
}

// An item is a value that awaits its slot.
type item struct {
	kind  byte
	bits  uint64 // a scalar, or the position of the data
	width int    // of the data's slots
}

type entry struct {
	key        lex.Token
	name, item item
}

// Encode consumes one JSON value that nests at most depth levels. The result is
// valid until the next call; errors are left in s.
func (e *Encoder) Encode(s *lex.Scanner, depth int) []byte {
	e.out, e.stack = e.out[:0], e.stack[:0]
	root := e.value(s, depth)
	width := e.place(root)
	e.out = append(e.out, root.packed(width), byte(width))
	return e.out
}

func (e *Encoder) value(s *lex.Scanner, depth int) item {
	if s.At('[') || s.At('{') {
		return e.container(s, depth)
	}
	tok := s.Literal("a value")
	switch {
	case tok.Kind == lex.String:
		width := e.place(item{kind: typeUint, bits: uint64(len(tok.Text))})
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

func (e *Encoder) text(kind byte, text []byte, width int) item {
	it := item{kind, uint64(len(e.out)), width}
	e.out = append(append(e.out, text...), 0)
	return it
}

func (e *Encoder) container(s *lex.Scanner, depth int) item {
	if depth <= 0 {
		s.Fail(s.Tok.Offset, "the value is nested too deep")
	}
	kind, end := byte(typeVector), byte(']')
	if s.At('{') {
		kind, end = typeMap, '}'
	}
	s.Next()
	mark := len(e.stack)
	for i := 0; s.More(i, end); i++ {
		var next entry
		if kind == typeMap {
			next.key = s.Key()
			if bytes.IndexByte(next.key.Text, 0) >= 0 {
				s.Fail(next.key.Offset, "a key of a FlexBuffer cannot hold a zero byte")
			}
			next.name = e.text(typeKey, next.key.Text, 1)
		}
		next.item = e.value(s, depth-1)
		e.stack = append(e.stack, next)
	}
	entries := e.stack[mark:]
	e.stack = e.stack[:mark]

	length := item{kind: typeUint, bits: uint64(len(entries))}
	e.slots = append(e.slots[:0], length)
	if kind == typeMap {
		slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.key.Text, b.key.Text) })
		for i, next := range entries {
			if i > 0 && bytes.Equal(next.key.Text, entries[i-1].key.Text) {
				s.Fail(next.key.Offset, "the key %q is given twice", lex.Clip(next.key.Text))
			}
			e.slots = append(e.slots, next.name)
		}
		keys := e.vector(typeVectorKey, len(entries))
		e.slots = append(e.slots[:0], keys, item{kind: typeUint, bits: uint64(keys.width)}, length)
	}
	for _, next := range entries {
		e.slots = append(e.slots, next.item)
	}
	result := e.vector(kind, len(entries))
	for _, next := range entries {
		e.out = append(e.out, next.item.packed(result.width))
	}
	return result
}

// vector writes e.slots, of which the last n are the elements.
func (e *Encoder) vector(kind byte, n int) item {
	width := e.place(e.slots...)
	return item{kind, uint64(len(e.out) - n*width), width}
}

// place writes slots of the least width that holds them all, and returns it.
func (e *Encoder) place(items ...item) int {
	start := len(e.out)
	for width := 1; ; width *= 2 {
		e.out = append(e.out[:start], make([]byte, -start&(width-1))...)
		fits := true
		for i := 0; i < len(items) && fits; i++ {
			var slot uint64
			slot, fits = items[i].slot(len(e.out), width)
			for b := range width {
				e.out = append(e.out, byte(slot>>(8*b)))
			}
		}
		if fits {
			return width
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

func (it item) packed(slotWidth int) byte {
	if it.inline() {
		it.width = slotWidth
	}
	return it.kind<<2 | byte(bits.TrailingZeros(uint(it.width)))
}
