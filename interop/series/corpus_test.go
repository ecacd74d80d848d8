package series_test

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/tare/tare/series"
)

func TestTheCorpusComesBackToTheBit(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(need(t, os.Getenv("TARE_CORPUS")+"/series"), "*.csv"))
	must(t, err)
	var bytes, count int
	for _, path := range paths {
		f, err := os.Open(path)
		must(t, err)
		rows, err := csv.NewReader(f).ReadAll()
		must(t, err)
		must(t, f.Close())
		for column := 1; column < len(rows[0]); column++ {
			var points []series.Point
			for _, row := range rows[1:] {
				if row[column] != "" {
					var p series.Point
					p.Time, err = strconv.ParseInt(row[0], 10, 64)
					must(t, err)
					p.Value, err = strconv.ParseFloat(row[column], 64)
					must(t, err)
					points = append(points, p)
				}
			}
			for _, n := range []int{7, 120, 1024, len(points)} {
				for part := range slices.Chunk(points, n) {
					back, err := series.DecodeChunk(nil, series.AppendChunk(nil, part))
					if err != nil || !slices.EqualFunc(part, back, func(a, b series.Point) bool {
						return a.Time == b.Time && math.Float64bits(a.Value) == math.Float64bits(b.Value)
					}) {
						t.Fatalf("%s, %s: %d points from %d changed (error: %v)", path, rows[0][column], n, part[0].Time, err)
					}
				}
			}
			bytes, count = bytes+len(series.AppendChunk(nil, points)), count+len(points)
		}
	}
	if count < 100_000 || float64(bytes) > 2.1*float64(count) {
		t.Errorf("%d points took %d bytes", count, bytes)
	}
}
