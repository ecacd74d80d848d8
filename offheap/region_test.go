package offheap_test

import (
	"math"
	"os"
	"runtime"
	"testing"

	"github.com/tare/tare/internal/sys"
	"github.com/tare/tare/offheap"
)

func reserve(t *testing.T, size int) *offheap.Region {
	t.Helper()
	r, err := offheap.Reserve(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Free() })
	return r
}

func TestRegionCountsEachPageOnce(t *testing.T) {
	page := os.Getpagesize()
	before := offheap.ReadStats()
	r := reserve(t, 200*page-1)
	for _, step := range []struct {
		do               func(off, n int) error
		off, n, expected int
	}{
		{r.Commit, 10, 100, 100},
		{r.Commit, 60, 100, 150},
		{r.Decommit, 0, 64, 96},
		{r.Decommit, 0, 64, 96},
		{r.CommitHuge, 0, 200, 200},
		{r.Decommit, 199, 1, 199},
	} {
		if err := step.do(step.off*page, step.n*page); err != nil {
			t.Fatal(err)
		}
		if got := offheap.ReadStats().CommittedBytes - before.CommittedBytes; got != int64(step.expected*page) {
			t.Fatalf("after pages %d+%d: %d bytes committed, want %d pages", step.off, step.n, got, step.expected)
		}
	}
	if err := r.Free(); err != nil {
		t.Fatal(err)
	}
	if got := offheap.ReadStats(); got != before {
		t.Errorf("after Free: %+v, want %+v", got, before)
	}
}

func TestRegionRefusesMisuse(t *testing.T) {
	page := os.Getpagesize()
	for _, size := range []int{0, -1, math.MaxInt} {
		if _, err := offheap.Reserve(size); err == nil {
			t.Errorf("Reserve(%d) succeeded", size)
		}
	}
	r := reserve(t, 4*page)
	for _, bad := range [][2]int{{-page, page}, {0, -page}, {0, 5 * page}, {5 * page, 0}, {1, page}, {0, 1}} {
		if r.Commit(bad[0], bad[1]) == nil || r.Decommit(bad[0], bad[1]) == nil {
			t.Errorf("range %v was accepted", bad)
		}
	}
	if err := r.Free(); err != nil {
		t.Fatal(err)
	}
	if r.Free() == nil || r.Commit(0, page) == nil || r.Bytes() != nil {
		t.Error("a freed region is still usable")
	}
}

func TestRegionDecommitLeavesRSS(t *testing.T) {
	if runtime.GOOS != "linux" || sys.Race {
		t.Skip("needs Linux and real mappings")
	}
	const size = 64 << 20
	r := reserve(t, size)
	if err := r.CommitHuge(0, size); err != nil {
		t.Fatal(err)
	}
	mem := r.Bytes()
	for i := 0; i < size; i += 4096 {
		mem[i] = 1
	}
	full, err := sys.ReadRSS()
	if err != nil {
		t.Fatal(err)
	}
	for off := 0; off < size; off += 2 << 20 {
		if err := r.Decommit(off, 1<<20); err != nil {
			t.Fatal(err)
		}
	}
	half, _ := sys.ReadRSS()
	if freed := full.Bytes - half.Bytes; freed < 30<<20 {
		t.Errorf("releasing 32 MiB lowered RSS by %d bytes", freed)
	}
	if mem[0] != 0 || mem[1<<20] != 1 {
		t.Error("the wrong pages were released")
	}
}
