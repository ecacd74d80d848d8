// Package cli gives the cobra programs their shared manners: exit statuses,
// short errors, --version, and flags set from the environment.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tare/tare/internal/version"
)

// ExitStatus is an error that ends the program with that status and no message.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type usageError struct{ error }

// Usage marks an error from a command's RunE as wrong usage.
func Usage(err error) error { return usageError{err} }

// Run executes root and returns the exit status: 0 for success, 1 for a
// failure and 2 for wrong usage. Whatever goes wrong before a command's RunE
// begins is wrong usage.
func Run(ctx context.Context, root *cobra.Command) int {
	root.Version = version.Full()
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v too
	root.SilenceErrors, root.SilenceUsage = true, true
	began := false
	noteBeginning(root, &began)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	root.PrintErrf("%s: %v\n", root.Name(), err)
	if began && !errors.As(err, new(usageError)) {
		return 1
	}
	root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

func noteBeginning(cmd *cobra.Command, began *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*began = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		noteBeginning(sub, began)
	}
}

// FlagsFromEnv sets each flag that the command line left alone from a variable:
// with the prefix TARE_CACHE, --max-clients is read from TARE_CACHE_MAX_CLIENTS.
func FlagsFromEnv(flags *pflag.FlagSet, prefix string) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := prefix + "_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || f.Changed || f.Name == "help" || f.Name == "version" {
			return
		}
		if err := f.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		f.Changed = true
	})
	return errors.Join(errs...)
}
