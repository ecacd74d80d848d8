//go:build cgo

// Command offheap measures the package offheap beside C malloc, modernc.org/memory
// and make. It needs Linux and a C compiler.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"text/tabwriter"

	"github.com/tare/tare/internal/sys"
	"github.com/tare/tare/offheap"
)

const mib = 1 << 20

// Each of these runs in a process of its own, and prints the rest of its row.
var rows = []struct {
	heading, name string
	run           func()
}{
	{"After freeing 90% of 128 MiB at random\tlive MiB\tRSS MiB\tratio", "offheap", func() {
		fragment(func(size int) (offheap.Buffer, []byte) {
			b := must(offheap.AllocUninit(size))
			return b, b.Bytes()
		}, offheap.Buffer.Free)
	}},
	{"", "C malloc", func() { fragment(twice(cMalloc), cFree) }},
	{"", "modernc.org/memory", func() { fragment(twice(moderncMalloc), moderncFree) }},
	{"", "make", func() { fragment(twice(heapMake), func([]byte) {}) }},
	{"1,024 dropped buffers of 1 MiB\tpeak RSS MiB", "offheap.AllocAuto", func() {
		drop(func() { must(offheap.AllocAuto(mib)).With(touch) })
	}},
	{"", "C malloc with a cleanup", func() {
		drop(func() {
			wrapper := &struct{ mem []byte }{cMalloc(mib)}
			touch(wrapper.mem)
			runtime.AddCleanup(wrapper, cFree, wrapper.mem)
		})
	}},
	{"", "make, dropped", func() { drop(func() { touch(heapMake(mib)) }) }},
}

func main() {
	if len(os.Args) > 1 {
		for _, row := range rows {
			if row.name == os.Args[1] {
				row.run()
				return
			}
		}
		log.Fatal("usage: go run ./offheap")
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	speed(out)
	for _, row := range rows {
		if row.heading != "" {
			fmt.Fprintf(out, "\n%s\n", row.heading)
		}
		fmt.Fprintf(out, "%s\t%s", row.name, must(exec.Command(must(os.Executable()), row.name).Output()))
	}
	check(out.Flush())
}

func twice(alloc func(int) []byte) func(int) ([]byte, []byte) {
	return func(size int) ([]byte, []byte) {
		mem := alloc(size)
		return mem, mem
	}
}

// fragment takes sizes from 64 B to 64 KiB, evenly on a log scale. RSS is the
// whole process's, straight after the last free.
func fragment[H any](alloc func(size int) (H, []byte), free func(H)) {
	type block struct {
		handle H
		size   int
	}
	random := rand.New(rand.NewPCG(1, 2))
	blocks := make([]block, 0, 15000)
	live := 0
	for live < 128*mib {
		size := int(64 * math.Pow(1024, random.Float64()))
		handle, mem := alloc(size)
		touch(mem)
		blocks, live = append(blocks, block{handle, size}), live+size
	}
	for _, i := range random.Perm(len(blocks))[len(blocks)/10:] {
		free(blocks[i].handle)
		live -= blocks[i].size
		blocks[i] = block{}
	}
	runtime.GC()
	rss := float64(must(sys.ReadRSS()).Bytes)
	fmt.Printf("%.1f\t%.1f\t%.2f\n", float64(live)/mib, rss/mib, rss/float64(live))
	runtime.KeepAlive(blocks)
}

func drop(one func()) {
	for range 1024 {
		one()
	}
	fmt.Printf("%.1f\n", float64(must(sys.ReadRSS()).PeakBytes)/mib)
}

func touch(mem []byte) {
	for i := range mem {
		mem[i] = 1
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
