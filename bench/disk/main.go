// Disk measures the cache's disk tier beside memcached's extstore and Pebble,
// and prints the tables of docs/figures.md. It needs Linux 6.5, 15 GiB
// free in -dir, and memcached on the PATH.
//
//	go run -C bench ./disk
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tare/tare/bench/internal/child"
	"github.com/tare/tare/bench/internal/table"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	capBytes = 64 * mib
)

// A job is one measurement, made in a process of its own.
type job struct {
	Measure, Store, Dir string
	Scale               float64
	BytesPerSecond      float64
	KeyBytes            int
	MaxBytes, DiskBytes int64
}

// A result is figures by name.
type result map[string]float64

type bench struct {
	ctx          context.Context
	dir          string
	scale, share float64
	stores       []string
	targets      table.Targets
}

// run does jobs one after another in a new folder, and returns all their figures.
func (b *bench) run(jobs ...job) (result, error) {
	dir, err := os.MkdirTemp(b.dir, "tare-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	all := result{}
	for _, j := range jobs {
		j.Dir, j.Scale = dir, b.scale
		r, err := child.Run[result](b.ctx, j)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, r)
	}
	return all, nil
}

func main() {
	child.Serve(func(j job) (result, error) {
		return map[string]func(job) (result, error){
			"device": measureDevice, "tier": measureTier, "ram": measureRAMHits, "save": save, "reopen": measureReopen,
		}[j.Measure](j)
	})
	var b bench
	only := flag.String("only", "tier,restart,ram", "the sections to run")
	stores := flag.String("stores", "tare,extstore,pebble", "the stores to measure")
	flag.StringVar(&b.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the data by this; the targets are for 1")
	flag.Float64Var(&b.share, "share", 0.5, "the share of the disk's speed at which to write")
	flag.Parse()
	b.share = max(b.share, 0.01)
	b.stores, b.scale = strings.Split(*stores, ","), max(b.scale, 0.1)
	b.ctx, _ = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	for name := range strings.SplitSeq(*only, ",") {
		err := fmt.Errorf("-only: there is no section %q", name)
		if section := map[string]func() error{"tier": b.tier, "restart": b.restart, "ram": b.ramHits}[name]; section != nil {
			err = section()
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	b.targets.Print()
}
