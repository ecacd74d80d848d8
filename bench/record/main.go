// Command record measures the package record beside generated FlatBuffers code,
// goavro, hamba/avro and encoding/json.
package main

import (
	"flag"
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/tare/tare/bench/internal/table"
)

//go:generate go run ./gen

// The jobs. A read returns a sum over the fields, and a write the record's size.
const (
	readAll = iota
	readTwo
	verifyAndRead
	writeAll
	jobs
)

var jobNames = [jobs]string{"Read all fields", "Read two fields", "Verify, then read all", "Write all fields"}

// A contender lacks the jobs that it cannot do.
type contender struct {
	name string
	jobs [jobs]func() int64
}

// A workload's first contender is the generated code, and its second is record.
type workload struct {
	name       string
	contenders []contender
}

type result struct {
	iterations int
	nanos      []float64
	allocs     float64
	bytes      float64
}

func main() {
	rounds := flag.Int("rounds", 15, "how often each contender takes its turn")
	flag.Parse()
	var targets table.Targets
	for i, w := range []workload{flatWorkload(), orderWorkload()} {
		check(w.agree())
		results := w.measure(*rounds)
		w.print(results)
		for job, ceiling := range [jobs]float64{0.4, 1, 0.8, 1.2} {
			if i == 0 {
				targets.AtMost(jobNames[job]+", times the generated code's time", ratio(results, 1, job), ceiling)
				targets.AtMost(jobNames[job]+", allocations", results[1][job].allocs, 0)
			}
		}
	}
	targets.Print()
}

// agree checks that all contenders find the same values.
func (w workload) agree() error {
	for _, c := range w.contenders {
		for job, run := range c.jobs[:writeAll] {
			if want := w.contenders[0].jobs[baseline(job)](); run != nil && run() != want {
				return fmt.Errorf("%s, %s: %s gives %d, not %d", w.name, jobNames[job], c.name, run(), want)
			}
		}
	}
	return nil
}

// baseline is the generated code's job to compare with: it has no verifier.
func baseline(job int) int {
	if job == verifyAndRead {
		return readAll
	}
	return job
}

func timeRun(run func() int64, iterations int) time.Duration {
	start := time.Now()
	for range iterations {
		run()
	}
	return time.Since(start)
}

// measure has the contenders take turns, so that noise meets them all alike.
func (w workload) measure(rounds int) [][jobs]result {
	const turn = 20 * time.Millisecond
	results := make([][jobs]result, len(w.contenders))
	each := func(visit func(func() int64, *result)) {
		for job := range jobs {
			for i, c := range w.contenders {
				if c.jobs[job] != nil {
					visit(c.jobs[job], &results[i][job])
				}
			}
		}
	}
	each(func(run func() int64, r *result) {
		for r.iterations = 16; timeRun(run, r.iterations) < turn; {
			r.iterations *= 2
		}
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		timeRun(run, r.iterations)
		runtime.ReadMemStats(&after)
		n := uint64(r.iterations)
		r.allocs, r.bytes = float64((after.Mallocs-before.Mallocs)/n), float64((after.TotalAlloc-before.TotalAlloc)/n)
	})
	for range rounds {
		each(func(run func() int64, r *result) {
			runtime.GC()
			r.nanos = append(r.nanos, float64(timeRun(run, r.iterations))/float64(r.iterations))
		})
	}
	return results
}

func ratio(results [][jobs]result, contender, job int) float64 {
	return table.Median(results[contender][job].nanos) / table.Median(results[0][baseline(job)].nanos)
}

func (w workload) print(results [][jobs]result) {
	table.Head(w.name+": ns (times the generated code's; bytes allocated)", append(append([]string{""}, jobNames[:]...), "Size")...)
	for i, c := range w.contenders {
		cells := make([]string, jobs+1)
		for job, r := range results[i] {
			if r.nanos != nil {
				cells[job] = fmt.Sprintf("%.0f (%.2f; %.0f B)", table.Median(r.nanos), ratio(results, i, job), r.bytes)
			}
		}
		if write := c.jobs[writeAll]; write != nil {
			cells[jobs] = fmt.Sprint(write(), " B")
		}
		table.Row(c.name, cells...)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func weighBool(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func weighInt(n int32) int64                    { return int64(n) }
func weighLong(n int64) int64                   { return n }
func weighFloat[T float32 | float64](x T) int64 { return int64(x) }
func weighText[T string | []byte](s T) int64    { return int64(len(s)) }
