// Package harness is what the tests against real programs share.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Build builds one of tare's programs, from the folder of a test.
func Build(program, to string, env ...string) error {
	cmd := exec.Command("go", "build", "-C", "../..", "-o", to, "./cmd/"+program)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), env...)
	return cmd.Run()
}

// Main builds a program, stores where in path, and runs the tests.
func Main(m *testing.M, program string, path *string, env ...string) {
	dir, err := os.MkdirTemp("", "tare-interop")
	if err == nil {
		*path = filepath.Join(dir, program)
		err = Build(program, *path, env...)
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// Need skips a test if err says that a tool or the corpus is missing. In CI it
// fails the test instead.
func Need(t *testing.T, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "":
		t.Skipf("%v; see .ci/setup.d and TARE_CORPUS", err)
	default:
		t.Fatal(err)
	}
}
