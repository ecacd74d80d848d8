// Command tare says where a Go process's memory is, and what to change.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/tare/tare/internal/cli"
)

func main() { os.Exit(cli.Run(context.Background(), newRoot())) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tare",
		Short: "Say where a Go process's memory is, and what to change",
		Example: `  tare explain                      list the Go processes
  tare explain 4242                 explain one, while it runs
  tare run -- ./server              run one, and explain it at its peak
  tare tune --max-cpu +10% -- ./job find its best GOGC or GOMEMLIMIT
  tare gctrace gc.log               read a GODEBUG=gctrace=1 log`,
	}
	root.AddCommand(newExplain(), newRun(), newGctrace(), newTune(), newAllocs())
	return root
}
