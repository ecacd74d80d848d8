// Command governor measures the governor beside the runtime's defaults,
// automemlimit, and a timer that calls debug.FreeOSMemory every 5 s. It needs
// Linux and the right to make memory cgroups.
//
//	go run ./governor [-only VARIANT] [-load TEXT] [MEASURE...]
//
// It takes all the measures unless some are named. With TRACE=1 the governed
// subject prints its state as it runs.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
)

const mib = 1 << 20

var load = flag.String("load", "", "for flat and squeeze, run just the loads whose names have this text")

var (
	names = []string{"flat", "rich", "squeeze", "survive", "crowded", "neighbour", "trickle", "spike", "idle"}
	// These need the machine to themselves.
	busy = map[string]func(){"flat": flat, "rich": rich, "squeeze": squeeze, "survive": survive, "crowded": crowded, "neighbour": neighbour}
	// These mostly sleep, and run side by side at the end.
	restful = map[string]func() string{"trickle": trickle, "spike": spike, "idle": idle}
)

func main() {
	only := flag.String("only", "", "run just this variant")
	flag.Parse()
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			log.Fatalf("%q is not one of: %s", name, strings.Join(names, " "))
		}
	}
	binaries = must(os.MkdirTemp("", "tare-bench"))
	defer os.RemoveAll(binaries)
	for _, v := range variants {
		v.build()
	}
	variants = slices.DeleteFunc(variants, func(v variant) bool { return *only != "" && string(v) != *only })
	var reports []func() string
	for _, name := range names {
		switch {
		case flag.NArg() > 0 && !slices.Contains(flag.Args(), name):
		case busy[name] != nil:
			busy[name]()
		default:
			reports = append(reports, restful[name])
		}
	}
	fmt.Print(together(reports))
}
