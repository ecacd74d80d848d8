// Overhead shows what a large cache costs a Go server, on the heap and off it.
//
// It runs the same request server four times, each in a process of its own, and
// prints the measurements beside those that Samsara's engineering blog published
// for the same experiment in 2022.
//
//	go run ./examples/overhead
//	go run ./examples/overhead -scale 0.1 -for 2s
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"
)

var (
	scale    = flag.Float64("scale", 1, "multiply the cache, the requests and their rate by this, from 0.02 to 1")
	duration = flag.Duration("for", 8*time.Second, "how long each server runs")
	asJSON   = flag.Bool("json", false, "print JSON")
)

// childEnv holds the name of the variant that a child process is to run.
const childEnv = "TARE_OVERHEAD_VARIANT"

func main() {
	flag.Parse()
	if !(*scale >= 0.02 && *scale <= 1) || *duration <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "overhead: -scale is from 0.02 to 1, -for is positive, and there are no arguments")
		os.Exit(2)
	}
	run := compare
	if os.Getenv(childEnv) != "" {
		run = child
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "overhead:", err)
		os.Exit(1)
	}
}

func compare() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	results := make([]result, len(variants))
	for i, v := range variants {
		fmt.Fprintf(os.Stderr, "running the server with its cache %s\n", v.name)
		cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
		cmd.Env, cmd.Stderr = append(os.Environ(), childEnv+"="+v.name), os.Stderr
		out, err := cmd.Output()
		if err == nil {
			err = json.Unmarshal(out, &results[i])
		}
		if err != nil {
			return fmt.Errorf("the server with its cache %s: %w (it needs up to %.0f MiB; try a smaller -scale)", v.name, err, 2300**scale)
		}
	}
	if *asJSON {
		return json.NewEncoder(os.Stdout).Encode(results)
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "Cache\tPeak RSS\tPublished\tGarbage\tGCs a second\tCPU cores")
	for i, r := range results {
		fmt.Fprintf(table, "%s\t%d MiB\t%s\t%.0f MiB/s\t%.1f\t%.2f\n",
			r.Cache, r.PeakRSSBytes>>20, variants[i].published, r.RequestsPerSecond, r.GCsPerSecond, r.CPUCores)
	}
	if *scale != 1 {
		fmt.Fprintf(table, "\nMeasured at %g of the scale of the published figures.\n", *scale)
	}
	return table.Flush()
}
