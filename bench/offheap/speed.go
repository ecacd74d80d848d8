//go:build cgo

package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tare/tare/offheap"
	"modernc.org/memory"
)

// modernc's allocator is not safe for concurrent use.
var modernc struct {
	sync.Mutex
	memory.Allocator
}

func moderncMalloc(size int) []byte {
	modernc.Lock()
	defer modernc.Unlock()
	return must(modernc.Malloc(size))
}

func moderncFree(mem []byte) {
	modernc.Lock()
	defer modernc.Unlock()
	check(modernc.Free(mem))
}

//go:noinline
func heapMake(size int) []byte { return make([]byte, size) }

// Each loop allocates, writes a byte and frees, n times. C malloc is first.
var loops = []struct {
	name string
	run  func(size, n int)
}{
	{"C malloc", func(size, n int) {
		for range n {
			mem := cMalloc(size)
			mem[0] = 1
			cFree(mem)
		}
	}},
	{"offheap.AllocUninit", func(size, n int) {
		for range n {
			b := must(offheap.AllocUninit(size))
			b.Bytes()[0] = 1
			b.Free()
		}
	}},
	{"modernc.org/memory", func(size, n int) {
		for range n {
			mem := moderncMalloc(size)
			mem[0] = 1
			moderncFree(mem)
		}
	}},
	{"C calloc (zeroes)", func(size, n int) {
		for range n {
			mem := cCalloc(size)
			mem[0] = 1
			cFree(mem)
		}
	}},
	{"offheap.Alloc (zeroes)", func(size, n int) {
		for range n {
			b := must(offheap.Alloc(size))
			b.Bytes()[0] = 1
			b.Free()
		}
	}},
	{"make (zeroes)", func(size, n int) {
		for range n {
			heapMake(size)[0] = 1
		}
	}},
}

func speed(out io.Writer) {
	const rounds, n = 9, 300_000
	cases := []struct{ size, goroutines int }{{64, 1}, {64, 2}, {4096, 1}, {4096, 2}}
	// The rounds take turns, so that a slow moment of the machine hits all alike.
	times := make([][4][]float64, len(loops))
	allocations := make([]uint64, len(loops))
	for range rounds {
		for i, loop := range loops {
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			for j, c := range cases {
				var wg sync.WaitGroup
				start := time.Now()
				for range c.goroutines {
					wg.Go(func() { loop.run(c.size, n) })
				}
				wg.Wait()
				times[i][j] = append(times[i][j], float64(time.Since(start))/n)
			}
			runtime.ReadMemStats(&after)
			allocations[i] += after.Mallocs - before.Mallocs
		}
	}
	median := func(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
	fmt.Fprintln(out, "ns to allocate, touch and free (speed against malloc)\t64 B\t64 B, 2 goroutines\t4 KiB\t4 KiB, 2 goroutines\theap allocations")
	for i, loop := range loops {
		fmt.Fprint(out, loop.name)
		for j := range cases {
			fmt.Fprintf(out, "\t%.1f (%.2f)", median(times[i][j]), median(times[0][j])/median(times[i][j]))
		}
		fmt.Fprintf(out, "\t%.3f\n", float64(allocations[i])/(6*rounds*n))
	}
}
