// Command bufpool measures the package bufpool beside bytebufferpool and a
// sync.Pool of bytes.Buffer.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/tare/tare/bufpool"
	"github.com/valyala/bytebufferpool"
)

// A peer makes a new pool, and returns a loop that n times takes a buffer from
// it, writes the payload, calls hold if there is one, and puts it back.
type peer struct {
	name string
	open func() func(payload []byte, n int, hold func())
}

var peers = []peer{
	{"bytebufferpool", func() func([]byte, int, func()) {
		var pool bytebufferpool.Pool
		return func(payload []byte, n int, hold func()) {
			for range n {
				b := pool.Get()
				_, _ = b.Write(payload)
				if hold != nil {
					hold()
				}
				pool.Put(b)
			}
		}
	}},
	{"bufpool", func() func([]byte, int, func()) {
		var pool bufpool.Pool
		return func(payload []byte, n int, hold func()) {
			for range n {
				b := pool.Get()
				_, _ = b.Write(payload)
				if hold != nil {
					hold()
				}
				pool.Put(b)
			}
		}
	}},
	{"sync.Pool", func() func([]byte, int, func()) {
		pool := sync.Pool{New: func() any { return new(bytes.Buffer) }}
		return func(payload []byte, n int, hold func()) {
			for range n {
				b := pool.Get().(*bytes.Buffer)
				b.Write(payload)
				if hold != nil {
					hold()
				}
				b.Reset()
				pool.Put(b)
			}
		}
	}},
}

var cases = [...]struct{ size, goroutines, n int }{
	{0, 1, 1e6}, {0, 2, 1e6}, {64, 1, 1e6}, {64, 2, 1e6}, {4 << 10, 1, 5e5}, {4 << 10, 2, 5e5}, {256 << 10, 1, 5e3}, {256 << 10, 2, 5e3},
}

func main() {
	const rounds = 21
	times := make([][len(cases)][]float64, len(peers))
	// The rounds take turns, so that a slow moment of the machine hits all alike.
	for round := range rounds {
		for j, c := range cases {
			for turn := range peers {
				i := (turn + round) % len(peers)
				loop, payload := peers[i].open(), make([]byte, c.size)
				start := time.Now()
				parallel(c.goroutines, func() { loop(payload, c.n, nil) })
				times[i][j] = append(times[i][j], float64(time.Since(start))/float64(c.n))
			}
		}
	}
	median := func(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(out, "ns to Get, Write and Put (speed against bytebufferpool)")
	for _, c := range cases {
		fmt.Fprintf(out, "\t%d B x %d", c.size, c.goroutines)
	}
	fmt.Fprintln(out, "\tMiB pinned")
	for i, p := range peers {
		fmt.Fprint(out, p.name)
		for j := range cases {
			fmt.Fprintf(out, "\t%.1f (%.2f)", median(times[i][j]), median(times[0][j])/median(times[i][j]))
		}
		fmt.Fprintf(out, "\t%.1f\n", pinned(p))
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}

// pinned has eight workers write 32 MiB once and then serve small requests, and
// returns the MiB of heap that stay live.
func pinned(p peer) float64 {
	const workers = 8
	loop := p.open()
	together := func(payload []byte) {
		var holding sync.WaitGroup
		holding.Add(workers)
		parallel(workers, func() { loop(payload, 1, func() { holding.Done(); holding.Wait() }) })
	}
	together(make([]byte, 32<<20))
	var stats runtime.MemStats
	for range 5 {
		for range 100 {
			together(make([]byte, 100))
		}
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	runtime.KeepAlive(loop)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func parallel(goroutines int, work func()) {
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(work)
	}
	wg.Wait()
}
