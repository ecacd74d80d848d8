package series

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/tare/tare/series/internal/column"
)

// A Point is a value at a time. The unit of time is the caller's choice.
type Point struct {
	Time  int64
	Value float64
}

// ErrCorrupt means that bytes are not a chunk that this release can read. It is
// wrapped with the reason.
var ErrCorrupt = errors.New("series: corrupt chunk")

const (
	chunkVersion  = 1
	checksumBytes = 4
	blockLen      = column.MaxLen
	// minBlockBytes is two bare integer columns, and a byte of float mode.
	minBlockBytes = 5
)

// The table is made at its first use, so that a program that only links the package does not pay.
var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

type encoder struct {
	*column.Encoder
	column [blockLen]int64
}

type decoder struct {
	*column.Decoder
	times, values [blockLen + column.Slack]int64
}

var (
	encoders = sync.Pool{New: func() any { return &encoder{Encoder: column.NewEncoder()} }}
	decoders = sync.Pool{New: func() any { return &decoder{Decoder: column.NewDecoder()} }}
)

// AppendChunk appends the encoding of points to dst. Any points will do, in any
// order, and DecodeChunk gives back every bit of them. Equal points need not
// encode alike in every release or on every machine.
//
// The chunk takes at most 16 bytes a point, 5 for each 1,024 points or part of
// them, and 15 more. The capacity of dst beyond it may be overwritten.
func AppendChunk(dst []byte, points []Point) []byte {
	e := encoders.Get().(*encoder)
	start := len(dst)
	dst = binary.AppendUvarint(append(dst, chunkVersion), uint64(len(points)))
	for block := range slices.Chunk(points, blockLen) {
		words := e.column[:len(block)]
		for i := range block {
			words[i] = block[i].Time
		}
		dst = e.Ints(dst, words)
		for i := range block {
			words[i] = int64(math.Float64bits(block[i].Value))
		}
		dst = e.Floats(dst, words)
	}
	encoders.Put(e)
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli()))
}

// DecodeChunk appends the points of one whole chunk to dst, and allocates only
// if dst lacks the capacity. On an error, which wraps ErrCorrupt, it returns dst
// at its old length. A byte of a chunk holds at most 205 points.
func DecodeChunk(dst []Point, chunk []byte) ([]Point, error) {
	return decode(dst, chunk, nil)
}

// A span is the times, or the windows, from one up to but not including another.
type span struct{ from, to int64 }

// decode appends the points of a chunk. If only is set, it takes them to be in
// order, and leaves out those at other times.
func decode(dst []Point, chunk []byte, only *span) ([]Point, error) {
	body, err := checked(chunk)
	if err != nil {
		return dst, err
	}
	d := decoders.Get().(*decoder)
	defer func() {
		d.Data = nil
		decoders.Put(d)
	}()
	d.Data, d.Failed = body, false

	out := dst
	for left := d.Uvarint(0, uint64(len(body)/minBlockBytes)*blockLen); left > 0 && !d.Failed; {
		n := min(left, blockLen)
		left -= n
		times, values := d.times[:n], d.values[:n]
		d.Ints(times)
		d.Floats(values)
		if only != nil {
			lo, _ := slices.BinarySearch(times, only.from)
			n, _ := slices.BinarySearch(times[lo:], only.to)
			if lo+n < len(times) {
				left, d.Data = 0, nil
			}
			times, values = times[lo:lo+n], values[lo:lo+n]
		}
		out = slices.Grow(out, len(times))[:len(out)+len(times)]
		block := out[len(out)-len(times):]
		times, values = times[:len(block)], values[:len(block)]
		for i := range block {
			block[i] = Point{times[i], math.Float64frombits(uint64(values[i]))}
		}
	}
	if d.Failed || len(d.Data) > 0 {
		return dst, fmt.Errorf("%w: its columns are malformed", ErrCorrupt)
	}
	return out, nil
}

// checked returns what lies between a chunk's version and its checksum.
func checked(chunk []byte) ([]byte, error) {
	end := len(chunk) - checksumBytes
	switch {
	case end < 2:
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrCorrupt, len(chunk))
	case chunk[0] != chunkVersion:
		return nil, fmt.Errorf("%w: its version is %d, and this release reads %d", ErrCorrupt, chunk[0], chunkVersion)
	case crc32.Checksum(chunk[:end], castagnoli()) != binary.LittleEndian.Uint32(chunk[end:]):
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrCorrupt)
	}
	return chunk[1:end], nil
}
