package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/tare/tare/bench/internal/table"
	"github.com/tare/tare/series"
)

const chunkLen = 1024

// A codec appends to dst in both directions, and reuses whatever it can.
type codec struct {
	name   string
	encode func(dst []byte, points []series.Point) []byte
	decode func(dst []series.Point, chunk []byte) ([]series.Point, error)
}

// The places of the two codecs that the targets compare.
const ours, xor = 0, 1

func codecs() []codec {
	return []codec{ours: {"`series`", series.AppendChunk, series.DecodeChunk}, xor: xorCodec(), zstdCodec()}
}

func xorCodec() codec {
	chunk := chunkenc.NewXORChunk()
	var it chunkenc.Iterator
	room := make([]byte, 32*chunkLen)
	return codec{"Prometheus XOR", func(dst []byte, points []series.Point) []byte {
		clear(room[:2])
		chunk.Reset(room[:2])
		app, _ := chunk.Appender() // an empty chunk has nothing to misread
		for _, p := range points {
			app.Append(0, p.Time, p.Value)
		}
		return append(dst, chunk.Bytes()...)
	}, func(dst []series.Point, data []byte) ([]series.Point, error) {
		chunk.Reset(data)
		for it = chunk.Iterator(it); it.Next() != chunkenc.ValNone; {
			t, v := it.At()
			dst = append(dst, series.Point{Time: t, Value: v})
		}
		return dst, it.Err()
	}}
}

// zstdCodec compresses a column of differences of times, then one of values.
func zstdCodec() codec {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the options are valid
	r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	var raw []byte
	return codec{"zstd", func(dst []byte, points []series.Point) []byte {
		raw = raw[:0]
		var last int64
		for _, p := range points {
			raw, last = binary.LittleEndian.AppendUint64(raw, uint64(p.Time-last)), p.Time
		}
		for _, p := range points {
			raw = binary.LittleEndian.AppendUint64(raw, math.Float64bits(p.Value))
		}
		return w.EncodeAll(raw, dst)
	}, func(dst []series.Point, data []byte) (_ []series.Point, err error) {
		raw, err = r.DecodeAll(data, raw[:0])
		var t int64
		for i, values := 0, raw[len(raw)/2:]; i < len(values); i += 8 {
			t += int64(binary.LittleEndian.Uint64(raw[i:]))
			dst = append(dst, series.Point{Time: t, Value: math.Float64frombits(binary.LittleEndian.Uint64(values[i:]))})
		}
		return dst, err
	}}
}

func (g group) chunks(n int) (chunks [][]series.Point) {
	for _, points := range g.series {
		chunks = slices.AppendSeq(chunks, slices.Chunk(points, n))
	}
	return chunks
}

// bytesPerPoint also checks that every bit comes back.
func (c codec) bytesPerPoint(chunks [][]series.Point) (float64, error) {
	var bytes, points int
	for _, chunk := range chunks {
		data := c.encode(nil, chunk)
		back, err := c.decode(nil, data)
		if err != nil || !slices.EqualFunc(chunk, back, func(a, b series.Point) bool {
			return a.Time == b.Time && math.Float64bits(a.Value) == math.Float64bits(b.Value)
		}) {
			return 0, fmt.Errorf("%s did not give the points back (error: %w)", c.name, err)
		}
		bytes, points = bytes+len(data), points+len(chunk)
	}
	return float64(bytes) / float64(points), nil
}

func (b *bench) size() error {
	rng, noise := rand.New(rand.NewPCG(1, 1)), make([]series.Point, 64*chunkLen)
	for i := range noise {
		noise[i] = series.Point{Time: int64(rng.Uint64()), Value: math.Float64frombits(rng.Uint64())}
	}
	for _, n := range []int{chunkLen, 120} {
		table.Head(fmt.Sprintf("Bytes a point, in chunks of %d", n), "Data", "`series`", "Prometheus XOR", "zstd", "XOR / `series`")
		product, worst := 1.0, math.Inf(1)
		for i, g := range append(slices.Clip(b.corpus), group{"random bits", [][]series.Point{noise}}) {
			var sizes []float64
			for _, c := range codecs() {
				size, err := c.bytesPerPoint(g.chunks(n))
				if err != nil {
					return err
				}
				sizes = append(sizes, size)
			}
			ratio := sizes[xor] / sizes[ours]
			table.Row(g.name, cells("%.2f", append(sizes, ratio)...)...)
			if i < len(b.corpus) {
				product, worst = product*ratio, min(worst, ratio)
			} else if n == chunkLen {
				b.targets.AtMost("Bytes a point of noise", sizes[ours], 16.1)
			}
		}
		mean := math.Pow(product, 1/float64(len(b.corpus)))
		table.Row("Geometric mean of the five groups", "", "", "", fmt.Sprintf("%.2f", mean))
		if n == chunkLen {
			b.targets.AtLeast("Times smaller than XOR, overall", mean, 2.5)
			b.targets.AtLeast("Times smaller than XOR, in the worst group", worst, 1.7)
		}
	}
	return nil
}

func cells(format string, values ...float64) (texts []string) {
	for _, v := range values {
		texts = append(texts, fmt.Sprintf(format, v))
	}
	return texts
}

func (b *bench) codec() error {
	var chunks [][]series.Point
	for _, g := range b.corpus {
		chunks = append(chunks, g.chunks(chunkLen)...)
	}
	total := float64(len(slices.Concat(chunks...)))
	all, points := codecs(), make([]series.Point, 0, chunkLen)
	encoded := make([][]byte, len(chunks))
	encode, decode, allocs := make([][]float64, len(all)), make([][]float64, len(all)), make([]float64, len(all))
	for round := range b.rounds + 1 {
		for i, c := range all {
			decodeAll := func() {
				for _, chunk := range encoded {
					points, _ = c.decode(points[:0], chunk) // the size section checks it
				}
			}
			start := time.Now()
			for j, chunk := range chunks {
				encoded[j] = c.encode(encoded[j][:0], chunk)
			}
			if round == 0 { // it grows the buffers
				allocs[i] = testing.AllocsPerRun(1, decodeAll) / float64(len(chunks))
				continue
			}
			middle := time.Now()
			decodeAll()
			decode[i] = append(decode[i], float64(time.Since(middle))/total)
			encode[i] = append(encode[i], float64(middle.Sub(start))/total)
		}
	}
	table.Head("Nanoseconds a point, over the whole corpus", "Codec", "Encode", "Decode", "Allocations a decode")
	for i, c := range all {
		table.Row(c.name, cells("%.1f", table.Median(encode[i]), table.Median(decode[i]), allocs[i])...)
	}
	b.targets.AtLeast("Decode, times faster than XOR", table.Median(decode[xor])/table.Median(decode[ours]), 2.5)
	b.targets.AtMost("Allocations a decode", allocs[ours], 0)
	b.targets.AtMost("Encode, times XOR's time", table.Median(encode[ours])/table.Median(encode[xor]), 4)
	return nil
}
