package cli_test

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tare/tare/internal/cli"
)

func run(t *testing.T, args ...string) (status, clients int, printed string) {
	t.Helper()
	root := &cobra.Command{Use: "app", RunE: func(cmd *cobra.Command, _ []string) error { return cli.FlagsFromEnv(cmd.Flags(), "APP") }}
	root.Flags().IntVar(&clients, "max-clients", 1, "")
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{}, args...))
	status = cli.Run(t.Context(), root)
	return status, clients, out.String()
}

func TestEnvironmentSetsOnlyTheProgramsOwnFlags(t *testing.T) {
	t.Setenv("APP_MAX_CLIENTS", " 7\r")
	t.Setenv("APP_VERSION", "1.2") // as an image may label itself
	t.Setenv("APP_HELP", "see the wiki")
	if status, clients, _ := run(t); status != 0 || clients != 7 {
		t.Errorf("status %d, with %d clients", status, clients)
	}
	if _, clients, _ := run(t, "--max-clients", "9"); clients != 9 {
		t.Errorf("the command line gave %d clients", clients)
	}
}

// To memcached -v means verbose, and a server that exits with 0 would go unnoticed.
func TestVersionHasNoShortFlag(t *testing.T) {
	if status, _, _ := run(t, "-v"); status != 2 {
		t.Errorf("-v: status %d", status)
	}
	if status, _, printed := run(t, "--version"); status != 0 || !strings.HasPrefix(printed, "app devel go1.") {
		t.Errorf("--version: status %d, %q", status, printed)
	}
}
