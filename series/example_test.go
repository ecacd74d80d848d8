package series_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tare/tare/cache"
	"github.com/tare/tare/series"
)

func ExampleCache() {
	store, err := cache.New(cache.Options{MaxBytes: 64 << 20})
	if err != nil {
		panic(err)
	}
	defer store.Close()

	speeds, err := series.New(store, series.Options{
		Unit:   time.Second,
		Window: time.Minute,
		Load: func(_ context.Context, name string, from, to int64) (points []series.Point, _ error) {
			fmt.Println("loading", name, from, to) // ask your database here
			for t := from; t < to; t += 30 {
				points = append(points, series.Point{Time: t, Value: float64(t) / 4})
			}
			return points, nil
		},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(speeds.Range(context.Background(), nil, "truck-7", 0, 60))
	fmt.Println(speeds.Range(context.Background(), nil, "truck-7", 30, 100))
	// Output:
	// loading truck-7 0 60
	// [{0 0} {30 7.5}] <nil>
	// loading truck-7 60 120
	// [{30 7.5} {60 15} {90 22.5}] <nil>
}

func ExampleAppendChunk() {
	chunk := series.AppendChunk(nil, []series.Point{{Time: 1000, Value: 1.5}, {Time: 1015, Value: 1.6}})
	fmt.Println(series.DecodeChunk(nil, chunk))
	// Output: [{1000 1.5} {1015 1.6}] <nil>
}
