package main

import (
	"encoding/json"
	"os/exec"
	"runtime"
	"testing"
)

func TestOnlyTheHeapDoublesTheCache(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("RSS is read from /proc")
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", ".", "-scale", "0.0625", "-for", "1s", "-json")
	out, err := cmd.Output()
	var results []result
	if err == nil {
		err = json.Unmarshal(out, &results)
	}
	if err != nil || len(results) != len(variants) {
		t.Fatalf("%v\n%s", err, out)
	}
	// In half a second of garbage the heap gets only part of the way to double,
	// so its excess is compared with the others' and not with a figure.
	const cacheBytes = 64 << 20
	none, heap := results[0].PeakRSSBytes, results[1].PeakRSSBytes
	for _, r := range results[2:] {
		if added := r.PeakRSSBytes - none; added < cacheBytes*3/4 || added > cacheBytes*5/4 || r.PeakRSSBytes >= heap {
			t.Errorf("%+v", results)
		}
	}
}
