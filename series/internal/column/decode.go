package column

import (
	"encoding/binary"
	"math"
)

// Slack lets the last group of a column be unpacked like any other.
const Slack = groupLen

// A Decoder reads columns from the front of Data. Once it has failed, what it
// writes is arbitrary. Each slice that it fills needs Slack more of capacity.
type Decoder struct {
	Data   []byte
	Failed bool
	scratch
}

// NewDecoder returns a Decoder with all the memory that it will need.
func NewDecoder() *Decoder {
	// A dictionary, its corrections, two lists of patches at each depth, and the widths.
	return &Decoder{scratch: scratch{words: make([]int64, (3+2*maxDepth)*MaxLen)}}
}

func (d *Decoder) fail() { d.Data, d.Failed = nil, true }

// Uvarint reads a number, and fails unless it is from lo to hi.
func (d *Decoder) Uvarint(lo, hi uint64) uint64 {
	v, n := binary.Uvarint(d.Data)
	if n <= 0 || v < lo || v > hi {
		d.fail()
		return lo
	}
	d.Data = d.Data[n:]
	return v
}

func (d *Decoder) varint() int64 { return unzigzag(int64(d.Uvarint(0, math.MaxUint64))) }

// Ints reads an integer column of len(out) values.
func (d *Decoder) Ints(out []int64) { d.ints(out, 0) }

func (d *Decoder) ints(out []int64, depth int) {
	mode := d.Uvarint(0, 127)
	order, packing := int(mode&orderMask), mode&(grouped|patched)
	if order > maxOrder || order >= len(out) || packing == grouped|patched || packing != 0 && depth == maxDepth {
		d.fail()
		return
	}
	for i := range order {
		out[i] = d.varint()
	}
	base, factor := int64(0), int64(1)
	if mode&hasBase != 0 {
		base = d.varint()
	}
	if mode&hasFactor != 0 {
		factor = d.varint()
	}

	residuals := out[order:]
	defer d.rewind(d.used)
	var width uint
	if packing != grouped {
		width = uint(d.Uvarint(0, 64))
	}
	if packing != grouped && width == 0 {
		var places, extras []int64
		if packing == patched {
			places, extras = d.patches(len(residuals), depth)
			integrate(extras, 0, 0, factor, mode&signed != 0)
		}
		extend(out, order, base, places, extras)
		return
	}

	widths := d.take(groups(len(residuals)))
	if packing == grouped {
		d.ints(widths, depth+1)
	} else {
		for g := range widths {
			widths[g] = int64(width)
		}
	}
	if n := unpack(residuals, widths, d.Data); n >= 0 {
		d.Data = d.Data[n:]
	} else {
		d.fail()
	}
	if packing == patched {
		places, highs := d.patches(len(residuals), depth)
		for i, place := range places {
			residuals[place] |= highs[i] << width
		}
	}
	integrate(out, order, base, factor, mode&signed != 0)
}

// patches reads a list of patches for n residuals. It is empty on failure.
func (d *Decoder) patches(n, depth int) (places, highs []int64) {
	count := int(d.Uvarint(1, uint64(n)))
	places, highs = d.take(count), d.take(count)
	d.ints(places, depth+1)
	d.ints(highs, depth+1)
	var next int64
	for i, gap := range places {
		if uint64(gap) >= uint64(int64(n)-next) {
			d.fail()
			return nil, nil
		}
		places[i] = next + gap
		next += gap + 1
	}
	return places, highs
}

// Floats reads a float column of len(out) values, as their bits.
func (d *Decoder) Floats(out []int64) { d.floats(out, asDictionary) }

func (d *Decoder) floats(out []int64, maxMode uint64) {
	defer d.rewind(d.used)
	switch d.Uvarint(0, maxMode) {
	case asBits:
		d.Ints(out)
	case asFractions:
		divisor := float64(int64(d.Uvarint(1, math.MaxInt64)))
		corrections := d.take(len(out))
		d.Ints(out)
		d.Ints(corrections)
		for i, numerator := range out {
			out[i] = quotient(numerator, divisor) + corrections[i]
		}
	case asDictionary:
		words := d.take(int(d.Uvarint(1, uint64(len(out)))))
		d.floats(words, asFractions)
		d.Ints(out)
		for i, index := range out {
			if uint64(index) >= uint64(len(words)) {
				d.fail()
				return
			}
			out[i] = words[index]
		}
	}
}

// quotient returns the bits of a fraction. IEEE 754 fixes the result of both the
// conversion and the division, so it is the same on every machine.
func quotient(numerator int64, divisor float64) int64 {
	return int64(math.Float64bits(float64(numerator) / divisor))
}
