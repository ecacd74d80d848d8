// Command governor measures the governor beside the runtime's defaults,
// automemlimit, and a timer that calls debug.FreeOSMemory every 5 s. It needs
// Linux and the right to make memory cgroups.
//
//	go run ./governor [-only VARIANT] [-load TEXT] flat|rich|trickle|squeeze|spike|idle|survive|neighbour...
//
// With TRACE=1 the governed subject prints its state as it runs.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tare/tare/internal/cgroup"
	"github.com/tare/tare/internal/cgroup/cgrouptest"
)

const mib = 1 << 20

var load = flag.String("load", "", "for flat and squeeze, run just the loads whose names have this text")

var measures = map[string]func(){
	"flat": flat, "rich": rich, "trickle": trickle, "squeeze": squeeze, "spike": spike, "idle": idle, "survive": survive, "neighbour": neighbour,
}

func main() {
	only := flag.String("only", "", "run just this variant")
	flag.Parse()
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), func(name string) bool { return measures[name] == nil }) {
		log.Fatal("name some of: flat rich trickle squeeze spike idle survive neighbour")
	}
	binaries = must(os.MkdirTemp("", "tare-bench"))
	defer os.RemoveAll(binaries)
	for _, v := range variants {
		v.build()
	}
	variants = slices.DeleteFunc(variants, func(v variant) bool { return *only != "" && string(v) != *only })
	for _, name := range flag.Args() {
		measures[name]()
	}
}

// run runs a workload to its end. Only automemlimit, which does nothing without
// one, is given a cgroup's limit.
func run(v variant, limitMiB float64, env []string, workload string, numbers ...float64) (p *process) {
	if v != automemlimit {
		limitMiB = 0
	}
	confined(limitMiB, func(group *cgrouptest.Group) {
		p = v.start(group, env, workload, numbers...)
		p.await("done")
		p.stop()
	})
	return p
}

func flat() {
	for _, entry := range []float64{mib, 64 << 10, 16_000} {
		name := fmt.Sprintf("1 GiB of %.0f B entries and 850 MiB/s of garbage (automemlimit in 1,400 MiB)", entry)
		if !strings.Contains(name, *load) {
			continue
		}
		fmt.Printf("\n%s\n", name)
		for _, v := range variants {
			p := run(v, 1400, nil, "flat", entry, 8)
			fmt.Printf("%-13s peak RSS %4.0f MiB, %.2f times the live heap; %.3f cores, %.0f requests/s\n",
				v, p.await("peak"), p.await("peak")/p.await("live"), p.await("cores"), p.await("rate"))
		}
	}
}

func rich() {
	fmt.Println("\n8 million objects and 200 MiB/s of garbage, no limit")
	for _, v := range variants {
		if v != automemlimit { // which is then the defaults
			p := run(v, 0, nil, "rich", 200, 20, 0, 1)
			fmt.Printf("%-13s %.3f cores; peak RSS %.0f MiB for %.0f live\n", v, p.await("cores"), p.await("peak"), p.await("live"))
		}
	}
}

// trickle is rich at a rate low enough for the governor to spend its CPU budget.
func trickle() {
	fmt.Println("\n8 million objects and 5 MiB/s of garbage for 160 s, no limit")
	var jobs []func(*cgrouptest.Group) string
	for _, v := range slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return v == automemlimit }) {
		jobs = append(jobs, func(group *cgrouptest.Group) string {
			p := v.start(group, nil, "rich", 5, 160, 0, 1)
			defer p.stop()
			return fmt.Sprintf("%-13s %.3f cores; RSS ends at %.0f MiB for %.0f live", v, p.await("cores"), p.rssMiB(), p.await("live"))
		})
	}
	together(0, jobs)
}

func squeeze() {
	const duration = 15 // long enough for the runtime's GC limiter to come on
	type squeezed struct {
		name, workload string
		numbers        []float64
	}
	loads := []squeezed{{"An LRU of 12 million objects beside the request loop", "requests", []float64{duration}}}
	for _, c := range [][2]float64{{2, 64}, {2, 16}, {1, 64}, {1, 16}, {1, 4}, {1, 1}, {1, 0}} {
		name := fmt.Sprintf("8 million objects replaced flat out on %v of the cores, with %v reads to a write", c[0], c[1])
		loads = append(loads, squeezed{name, "rich", []float64{0, duration, c[1], c[0]}})
	}
	for _, c := range loads {
		if !strings.Contains(c.name, *load) {
			continue
		}
		free := run(defaults, 0, nil, c.workload, c.numbers...)
		budget := 1.05 * free.await("live")
		limited := run(defaults, 0, []string{fmt.Sprintf("GOMEMLIMIT=%.0fMiB", budget)}, c.workload, c.numbers...)
		governed := run(governor, 0, []string{fmt.Sprintf("TARE_MAX_RSS=%.0fMiB", budget)}, c.workload, c.numbers...)
		fmt.Printf("\n%s, in %.0f MiB: 5%% above the live heap\n", c.name, budget)
		for i, p := range []*process{free, limited, governed} {
			fmt.Printf("%-13s %.2f times the throughput under GOMEMLIMIT; peak RSS %.2f times the budget; %.2f cores\n",
				[]string{"no budget", "GOMEMLIMIT", "governor"}[i], p.await("rate")/limited.await("rate"), p.await("peak")/budget, p.await("cores"))
		}
	}
}

// together runs measurements that are nearly idle side by side, and prints their
// lines in order.
func together(limitMiB float64, jobs []func(*cgrouptest.Group) string) {
	lines := make([]string, len(jobs))
	var wg sync.WaitGroup
	for i, job := range jobs {
		wg.Go(func() { confined(limitMiB, func(group *cgrouptest.Group) { lines[i] = job(group) }) })
	}
	wg.Wait()
	for _, line := range lines {
		fmt.Println(line)
	}
}

func spike() {
	fmt.Println("\nSeconds from the end of a 15 MiB spike until RSS is within 2 MiB of what it was")
	var jobs []func(*cgrouptest.Group) string
	for _, v := range variants {
		for _, held := range []float64{0.1, 1.9, 5, 9, 40} {
			jobs = append(jobs, func(group *cgrouptest.Group) string {
				p := v.start(group, nil, "spike", held)
				defer p.stop()
				p.await("begins")
				before := p.rssMiB()
				p.await("done")
				end, peak := time.Now(), p.rssMiB()
				for p.rssMiB() > before+2 && time.Since(end) < 5*time.Minute {
					time.Sleep(50 * time.Millisecond)
				}
				return fmt.Sprintf("%-13s held %4.1f s: %5.1f s (RSS %.1f, %.1f, %.1f MiB)", v, held, time.Since(end).Seconds(), before, peak, p.rssMiB())
			})
		}
	}
	together(512, jobs)
}

func idle() {
	fmt.Println("\nAn idle program's second minute, under a cgroup's limit")
	var jobs []func(*cgrouptest.Group) string
	for _, v := range variants {
		for range 3 { // RSS varies with where the program is loaded
			jobs = append(jobs, func(group *cgrouptest.Group) string {
				p := v.start(group, nil, "idle")
				defer p.stop()
				time.Sleep(time.Minute)
				before := p.cpuSeconds()
				time.Sleep(time.Minute)
				return fmt.Sprintf("%-13s %.4f%% of a core, RSS %.2f MiB, %.2f of it anonymous",
					v, 100*(p.cpuSeconds()-before)/60, p.rssMiB(), p.statusMiB("RssAnon:"))
			})
		}
	}
	together(512, jobs)
}

func survive() {
	const limit, tries = 512, 3
	fmt.Println("\nIn 512 MiB, a heap grows to 70% of the limit beside a busy cache of 70%")
	for _, v := range variants {
		for _, percent := range []float64{10, 50, 100, 200, 400} {
			survived, reached := 0, 0.0
			for range tries {
				confined(limit, func(group *cgrouptest.Group) {
					p := v.start(group, nil, "grow", 0.7*limit, 0.7*limit, limit*percent/100)
					p.await("done")
					reached = max(reached, p.await("grew"))
					if p.stop() {
						survived++
					}
				})
			}
			fmt.Printf("%-13s %3.0f%% of the limit a second: survived %d of %d, growing at up to %.0f%%\n", v, percent, survived, tries, 100*reached/limit)
			if survived < tries {
				break
			}
		}
	}
}

func neighbour() {
	const limit = 170
	fmt.Println("\nIn 170 MiB, a server with a cache of 80 MiB, and a neighbour that grows to 80 MiB in 8 s")
	for _, v := range variants {
		confined(limit, func(group *cgrouptest.Group) {
			p := v.start(group, []string{"TARE_KEEP_FREE=20%"}, "serve", 80)
			p.await("done")
			other := defaults.start(group, nil, "neighbour", 80, 10)
			watch := must(cgroup.Open(other.cmd.Process.Pid))
			defer watch.Close()
			least := 1.0
			for end := time.Now().Add(10 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
				if m, err := watch.Read(); err == nil && m.LimitBytes == limit*mib {
					least = min(least, float64(m.AvailableBytes)/float64(m.LimitBytes))
				}
			}
			fmt.Printf("%-13s least free %4.1f%%; the cache ends at %.0f MiB; server survived: %v, neighbour: %v\n",
				v, 100*least, p.await("cache"), p.stop(), other.stop())
		})
	}
}
