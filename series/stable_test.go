package series

import (
	"context"
	"errors"
	"math"
	"os"
	"testing"

	"github.com/tare/tare/cache"
)

// storedPoints fill three blocks of the hour before 1970: with a few repeated
// values, with rising hundredths that have spikes, and with bare bits.
func storedPoints() (points []Point) {
	for i := range int64(2*1024 + 20) {
		value := []float64{0.25, math.Copysign(0, -1), 1e300, math.Inf(1), -7}[i*i%11%5]
		if i >= 2*1024 {
			value = math.Float64frombits(uint64(i) * 0x9e3779b97f4a7c15)
		} else if i >= 1024 {
			value = float64(3*i+i*i%7+i%101/100*9000) / 100
		}
		points = append(points, Point{-3_600_000 + 1000*i + i*i%97/90, value})
	}
	return points
}

// Never write the fixture again: add one for a new version.
func TestEntriesOfVersion1AreRead(t *testing.T) {
	chunk, err := os.ReadFile("testdata/v1.chunk")
	must(t, err)
	store := newStore(t, cache.Options{MaxBytes: 1 << 20})
	// The version, a unit of 1,000,000 ns, a window of 3,600,000, the name, and window -1.
	must(t, store.Set([]byte("s\x01\xc0\x84\x3d\x80\xdd\xdb\x01\x05caf\xc3\xa9\x01"), chunk, 0))
	c, err := New(store, Options{Load: func(context.Context, string, int64, int64) ([]Point, error) {
		return nil, errors.New("the entry was not read")
	}})
	must(t, err)
	if got, err := c.Range(t.Context(), nil, "café", -3_600_000, 0); err != nil || !same(got, storedPoints()) {
		t.Errorf("got %d points, %v", len(got), err)
	}
}
