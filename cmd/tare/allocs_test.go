//go:build linux

package main

import (
	"strings"
	"testing"
)

// These end before anything is built. interop/allocs runs the command in full.
func TestAllocsRefuses(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]outcome{
		"--bench ( .":                   {status: 2, err: "missing closing )"},
		"--bench= .":                    {status: 2, err: "--bench is empty"},
		"--bench . --run .":             {status: 2, err: "--bench is for benchmarks"},
		"--run . --check a":             {status: 2, err: "--check is for benchmarks"},
		"--run . --profile a":           {status: 2, err: "--run cannot go with --profile"},
		"--binary a":                    {status: 2, err: "--binary needs --profile"},
		"--sample-rate 1KiB":            {status: 2, err: "--sample-rate needs --run"},
		"--run . --sample-rate 1025MiB": {status: 2, err: "from 1B to 1GiB"},
		"--by size":                     {status: 2, err: "bytes or objects"},
		"--benchtime 100":               {status: 2, err: "--benchtime is a time"},
		"--profile a --html ./a":        {status: 2, err: "the same file"},
		"--save a --check b --html b":   {status: 2, err: "the same file"},
		"a b":                           {status: 2, err: "at most 1"},
		"--check absent.json":           {status: 1, err: "--save writes one"},
		"--check allocs.go":             {status: 1, err: "is not a baseline"},
		"--html absent/page.html":       {status: 1, err: "cannot write"},
	} {
		if got := tare(t, "", append([]string{"allocs"}, strings.Fields(args)...)...); got.status != want.status || !strings.Contains(got.err, want.err) || got.out != "" {
			t.Errorf("%s gave %+v", args, got)
		}
	}
}
