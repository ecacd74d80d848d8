// Command tare says where a Go process's memory is, and what to change.
package main

import (
	"context"
	"math"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tare/tare/internal/cli"
)

func main() {
	// A GOGC or GOMEMLIMIT in the environment is meant for the program under study.
	debug.SetGCPercent(100)
	debug.SetMemoryLimit(math.MaxInt64)
	os.Exit(cli.Run(context.Background(), newRoot()))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tare",
		Short: "Say where a Go process's memory is, and what to change",
		Example: `  tare explain                      list the Go processes
  tare explain 4242                 explain one, while it runs
  tare run -- ./server              run one, and explain it at its peak
  tare tune --max-cpu +10% -- ./job find its best GOGC or GOMEMLIMIT
  tare gctrace gc.log               read a GODEBUG=gctrace=1 log
  tare allocs --bench . ./pkg       find the lines that allocate
  tare record decode --schema S F   print a FlatBuffers record as JSON`,
	}
	root.AddCommand(newExplain(), newRun(), newGctrace(), newTune(), newAllocs(), newRecord())
	return root
}
