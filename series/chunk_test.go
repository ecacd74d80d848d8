package series

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tare/tare/internal/sys"
)

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func same(a, b []Point) bool {
	return slices.EqualFunc(a, b, func(p, q Point) bool {
		return p.Time == q.Time && math.Float64bits(p.Value) == math.Float64bits(q.Value)
	})
}

func roundTrip(t testing.TB, points []Point) []byte {
	t.Helper()
	chunk := AppendChunk([]byte("before"), points)[len("before"):]
	got, err := DecodeChunk([]Point{{1, 2}}, chunk)
	must(t, err)
	if !same(got, append([]Point{{1, 2}}, points...)) {
		t.Fatalf("%d points came back changed: %.200v", len(points), points)
	}
	if limit := 16*len(points) + 5*((len(points)+1023)/1024) + 15; len(chunk) > limit {
		t.Fatalf("%d points took %d bytes", len(points), len(chunk))
	}
	return chunk
}

var oddValues = []uint64{
	0, 1 << 63, 1, 1<<63 | 1, 0x7ff0000000000000, 0xfff0000000000000, 0x7fefffffffffffff,
	0x7ff0000000000001, 0x7ff0000000000002, 0x7ff8000000000001, 0xffffffffffffffff, 0x43d0000000000000, 0xc3e0000000000000,
}

// Each kind of value has the most bytes a point that it should take, at regular times.
var valueKinds = []struct {
	name  string
	bytes float64
	at    func(r *rand.Rand, i int) float64
}{
	{"constant", 0.04, func(*rand.Rand, int) float64 { return math.Pi }},
	{"counter", 0.6, func(r *rand.Rand, i int) float64 { return float64(1e12 + int64(i)*1000 + r.Int64N(8)) }},
	{"parabola", 0.05, func(_ *rand.Rand, i int) float64 { return float64(i * i) }},
	{"decimal", 2.2, func(r *rand.Rand, _ int) float64 { return float64(r.IntN(100_000)) / 1000 }},
	{"rounding errors", 2.5, func(r *rand.Rand, _ int) float64 { return float64(r.IntN(100_000)) * 0.001 }},
	{"rate", 2.3, func(r *rand.Rand, _ int) float64 { return float64(r.IntN(60_000)) * 1.25 / 300 }},
	{"float32", 3.2, func(r *rand.Rand, _ int) float64 { return float64(1 + r.Float32()) }},
	{"few values", 0.6, func(r *rand.Rand, _ int) float64 { return math.Sqrt(float64(r.IntN(8))) }},
	{"spikes", 0.2, func(r *rand.Rand, _ int) float64 { return float64(r.IntN(100) / 99 * r.IntN(1e9)) }},
	{"bursts", 2, func(r *rand.Rand, i int) float64 { return float64(r.IntN(1 << (i / 40 % 24))) }},
	{"odd values", 0.8, func(r *rand.Rand, _ int) float64 { return math.Float64frombits(oddValues[r.IntN(len(oddValues))]) }},
	{"noise", 8.03, func(r *rand.Rand, _ int) float64 { return math.Float64frombits(r.Uint64()) }},
}

var timeKinds = []func(r *rand.Rand, i int64) int64{
	func(_ *rand.Rand, i int64) int64 { return 1.7e12 + i*15_000 },
	func(r *rand.Rand, i int64) int64 { return 1.7e12 + i*15_000 + r.Int64N(9)/7 },
	func(r *rand.Rand, i int64) int64 { return -i*i + r.Int64N(1<<(i/9%60)) },
	func(r *rand.Rand, _ int64) int64 { return []int64{math.MinInt64, 0, math.MaxInt64}[r.IntN(3)] },
	func(r *rand.Rand, _ int64) int64 { return r.Int64N(2) * math.MinInt64 },
	func(r *rand.Rand, i int64) int64 { return int64(r.Uint64() >> (i / 64 % 9)) },
	func(r *rand.Rand, _ int64) int64 { return int64(r.Uint64()) },
}

func generate(r *rand.Rand, n, times, values int) []Point {
	points := make([]Point, n)
	for i := range points {
		points[i] = Point{timeKinds[times](r, int64(i)), valueKinds[values].at(r, i)}
	}
	return points
}

func TestChunksAreExact(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for round := range 600 {
		n := []int{round % 20, r.IntN(200), 1020 + r.IntN(10), r.IntN(2500)}[r.IntN(4)]
		points := generate(r, n, r.IntN(len(timeKinds)), r.IntN(len(valueKinds)))
		for range r.IntN(3) * r.IntN(n/4+2) * min(n, 1) { // strays of another kind
			points[r.IntN(n)] = generate(r, 1, r.IntN(len(timeKinds)), r.IntN(len(valueKinds)))[0]
		}
		roundTrip(t, points)
	}
}

func TestChunksAreSmall(t *testing.T) {
	for i, kind := range valueKinds {
		const n = 4096
		if got := float64(len(roundTrip(t, generate(rand.New(rand.NewPCG(2, 2)), n, 0, i)))) / n; got > kind.bytes {
			t.Errorf("%s: %.2f bytes a point, want at most %v", kind.name, got, kind.bytes)
		}
	}
}

// The correction of a -0 is 2^63 from the others, which is a factor like any other.
func TestANegativeZeroCostsLittle(t *testing.T) {
	points := make([]Point, 1024)
	for i := range points {
		points[i] = Point{int64(i), float64(i)}
	}
	points[50].Value = math.Copysign(0, -1)
	if size := len(roundTrip(t, points)); size > 400 {
		t.Errorf("%d bytes", size)
	}
}

func seal(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(body), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

// These were assembled from docs/series-format.md, and must decode for good.
func TestFormatIsStable(t *testing.T) {
	for text, want := range map[string][]Point{
		"01 00": nil,
		// Times of order 1 with a base; tenths, in 2 bits; no corrections.
		"01 03  09 d00f 1e 00  01 0a  08 1e 02 34  00 00": {{1000, 1.5}, {1015, 1.6}, {1030, 1.8}},
		// Order 2, signed, with a factor; bare bits, constant.
		"01 04  16 00 14 0a 02 06  00 08 8080808080808080 8001 00": {{0, 2}, {10, 2}, {25, 2}, {35, 2}},
		// Grouped, with one width of 3; a dictionary of two whole numbers.
		"01 02  20 08 06 00 3d  02 02 01 01 00 04 94 00 00  00 01 01": {{5, 9}, {7, 4}},
		// Patched after a gap of 1, with 3 above a width of 1; a correction of one last bit.
		"01 02  40 01 03 01 08 02 00 08 06 00  01 01 08 02 00 00 01 02": {{1, 1}, {7, 1.0000000000000002}},
	} {
		body, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		must(t, err)
		if got, err := DecodeChunk(nil, seal(body)); err != nil || !same(got, want) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for kind := range valueKinds {
		chunk := AppendChunk(nil, generate(r, 100, kind%len(timeKinds), kind))
		body := chunk[:len(chunk)-checksumBytes]
		bad := [][]byte{append(slices.Clip(chunk), 0), seal(append(slices.Clip(body), 0)), seal(append([]byte{2}, body[1:]...))}
		for i := range chunk {
			flipped := slices.Clone(chunk)
			flipped[i] ^= 1 << r.IntN(8)
			bad = append(bad, flipped, chunk[:i], seal(body[:i%len(body)]))
			// With a right checksum it may be another valid chunk, but must not panic.
			_, _ = DecodeChunk(nil, seal(flipped[:len(body)]))
		}
		for _, b := range bad {
			if got, err := DecodeChunk([]Point{{}}, b); !errors.Is(err, ErrCorrupt) || len(got) != 1 {
				t.Fatalf("%x: got %d points, %v", b, len(got), err)
			}
		}
	}
}

func TestCodecDoesNotAllocate(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector empties pools")
	}
	for kind := range valueKinds {
		points, chunk := generate(rand.New(rand.NewPCG(4, 4)), 2000, 1, kind), make([]byte, 0, 64<<10)
		if n := testing.AllocsPerRun(10, func() {
			chunk = AppendChunk(chunk[:0], points)
			points, _ = DecodeChunk(points[:0], chunk)
		}); n > 0 || len(points) != 2000 {
			t.Errorf("%s: %v allocations, %d points", valueKinds[kind].name, n, len(points))
		}
	}
}

// The checksum is made right, so that the fuzzer gets past it.
func FuzzDecodeChunk(f *testing.F) {
	for kind := range valueKinds {
		chunk := AppendChunk(nil, generate(rand.New(rand.NewPCG(5, 5)), 60, kind%len(timeKinds), kind))
		f.Add(chunk[:len(chunk)-checksumBytes])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		points, err := DecodeChunk(nil, seal(body))
		if err != nil && (!errors.Is(err, ErrCorrupt) || points != nil) || len(points) > 205*len(body) {
			t.Fatalf("got %d points, %v", len(points), err)
		}
		roundTrip(t, points[:min(len(points), 2048)])
	})
}

func FuzzAppendChunk(f *testing.F) {
	f.Add([]byte("sixteen bytes make one point, and the rest is dropped"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var points []Point
		for ; len(data) >= 16; data = data[16:] {
			points = append(points, Point{int64(binary.LittleEndian.Uint64(data)), math.Float64frombits(binary.LittleEndian.Uint64(data[8:]))})
		}
		roundTrip(t, points)
	})
}
