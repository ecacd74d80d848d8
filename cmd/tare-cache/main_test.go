package main

import (
	"net"
	"strings"
	"testing"

	"github.com/tare/tare/internal/cli"
)

func TestExitStatusAndMessage(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for _, tc := range []struct {
		args, memoryEnv string
		status          int
		want            string
	}{
		{"--help", "", 0, "Examples:"},
		{"--version", "", 0, "tare-cache "},
		{"--memory 64", "", 2, "did you mean 64MiB?"},
		{"--memory 1MiB", "1GiB", 2, "the minimum is 32MiB"},
		{"", "1,5GB", 2, "TARE_CACHE_MEMORY: "},
		{"--nosuch", "", 2, "Run 'tare-cache --help'"},
		{"/etc/memcached.conf", "", 2, "no file is read"},
		{"-m 64 -p 11211", "", 2, "use --memory with a unit"},
		{"-du memcache", "", 2, "service manager"},
		{"--maxclients=10", "", 2, "use --max-connections"},
		{"--memcached ::1", "", 2, "write [::1]:PORT"},
		{"--redis " + taken.Addr().String() + " --redis 127.0.0.1:0", "", 1, "is in use"},
		{"--redis " + taken.Addr().String(), "", 1, "is in use"},
	} {
		t.Setenv("TARE_CACHE_MEMORY", tc.memoryEnv)
		var out strings.Builder
		cmd := command()
		cmd.SetArgs(append([]string{}, strings.Fields(tc.args)...))
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		if status := cli.Run(t.Context(), cmd); status != tc.status || !strings.Contains(out.String(), tc.want) {
			t.Errorf("%q: status %d, and\n%s", tc.args, status, &out)
		}
	}
}
