package main

import (
	"strings"
	"testing"
)

func TestReadsWithoutAllocating(t *testing.T) {
	var out strings.Builder
	err := run(&out, 1000)
	// Ten times 3 + 7 + ... + 99.
	if err != nil || !strings.Contains(out.String(), "have 12750 credits") || !strings.Contains(out.String(), " 0 allocations") {
		t.Fatalf("%v\n%s", err, &out)
	}
}
