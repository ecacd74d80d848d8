package offheap

import (
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/tare/tare/internal/sys"
)

func TestSharedLastsUntilTheLastRelease(t *testing.T) {
	leavesNothing(t)
	first := must(AllocShared(1000))
	fill(first.Bytes(), 7)
	second := first.Retain()
	first.Release()

	// The first owner's mistakes are its own, while the memory is still there.
	wantPanic(t, "double free", first.Release)
	wantPanic(t, "use after free", func() { first.Bytes() }, func() { first.Len() }, func() { first.Retain() })
	if got := ReadStats(); second.Len() != 1000 || got.LiveBytes != 1000 || got.LiveBuffers != 1 {
		t.Errorf("with one reference left: %+v", got)
	}

	var wg sync.WaitGroup
	for range 100 {
		mine := second.Retain()
		wg.Go(func() {
			defer mine.Release()
			if !holds(mine.Bytes(), 7) {
				t.Error("the bytes changed")
			}
		})
	}
	second.Release()
	wg.Wait()
	Shared{}.Release()
}

func collectAutos(t *testing.T) {
	t.Helper()
	eventually(t, "automatic buffers are freed", func() bool {
		runtime.GC()
		return ReadStats().AutoBytes == 0
	})
}

func TestAutoCopies(t *testing.T) {
	leavesNothing(t)
	for _, size := range []int{10, 100_000} {
		a, end := must(AllocAuto(size)), int64(size)
		if n, err := a.WriteAt([]byte("abc"), end-3); n != 3 || err != nil {
			t.Errorf("WriteAt: %d, %v", n, err)
		}
		if n, err := a.WriteAt([]byte("xyz"), end-2); n != 0 || !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("WriteAt past the end: %d, %v", n, err)
		}
		got := make([]byte, 5)
		if n, err := a.ReadAt(got, end-4); string(got[:n]) != "\x00abc" || !errors.Is(err, io.EOF) {
			t.Errorf("ReadAt: %q, %v", got[:n], err)
		}
		_, readErr := a.ReadAt(got, -1)
		_, writeErr := a.WriteAt(got, -1)
		if n, err := a.ReadAt(got, 1<<40); n != 0 || !errors.Is(err, io.EOF) || readErr == nil || writeErr == nil {
			t.Errorf("bad offsets: %d, %v, %v, %v", n, err, readErr, writeErr)
		}
		if a.Len() != size || CheckLeaks() != nil {
			t.Errorf("Len is %d, and CheckLeaks says %v", a.Len(), CheckLeaks())
		}
		a.Free()
		wantPanic(t, "double free", a.Free)
		wantPanic(t, "use after free", func() { a.Len() }, func() { a.With(nil) },
			func() { _, _ = a.ReadAt(nil, 0) }, func() { _, _ = a.WriteAt(nil, 0) })
	}
}

func TestAutoOutlastsWith(t *testing.T) {
	leavesNothing(t)
	intact := func(mem []byte) {
		for range 3 {
			runtime.GC()
			time.Sleep(time.Millisecond)
		}
		if ReadStats().AutoBytes != 1<<20 || !holds(mem, 0) {
			t.Error("the memory was freed while it was lent")
		}
	}
	a := must(AllocAuto(1 << 20))
	a.With(func(mem []byte) {
		a.Free()
		intact(mem)
	})
	must(AllocAuto(1 << 20)).With(intact)
	collectAutos(t)
}

func TestDroppedAutosPromptCollection(t *testing.T) {
	leavesNothing(t)
	if sys.Race {
		t.Skip("the memory is on the heap, which prompts collection by itself")
	}
	for _, processors := range []int{1, 4} {
		previous := runtime.GOMAXPROCS(processors)
		var peak int64
		for range 1024 {
			must(AllocAuto(1 << 20))
			peak = max(peak, ReadStats().AutoBytes)
		}
		runtime.GOMAXPROCS(previous)
		if peak >= 64<<20 {
			t.Errorf("%d processors: %d MiB piled up", processors, peak>>20)
		}
		collectAutos(t)
	}
}

func TestLiveAutosCostFewCollections(t *testing.T) {
	leavesNothing(t)
	if sys.Race {
		t.Skip("the memory is on the heap")
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var live []*Auto
	for range 512 {
		live = append(live, must(AllocAuto(1<<20)))
	}
	runtime.ReadMemStats(&after)
	if n := after.NumForcedGC - before.NumForcedGC; n > 10 {
		t.Errorf("%d collections", n)
	}
	for _, a := range live {
		a.Free()
	}
}

var sink byte

func faults(mem []byte) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	sink = mem[len(mem)-1]
	return false
}

func TestKeptSlicesFault(t *testing.T) {
	if sys.Race {
		t.Skip("the memory is on the heap")
	}
	leavesNothing(t)
	var kept [][]byte
	for _, size := range []int{sys.PageBytes, 100_000, maxSlotBytes + 1} {
		must(AllocAuto(size)).With(func(mem []byte) { kept = append(kept, mem) })
	}
	collectAutos(t)
	if debugging {
		b, shared, items := must(Alloc(10)), must(AllocShared(5000)), must(MakeSlice[byte](100_000))
		kept = append(kept, b.Bytes(), shared.Bytes(), items.Items())
		b.Free()
		shared.Release()
		items.Free()
	}
	for _, mem := range kept {
		next := must(Alloc(len(mem)))
		if !faults(mem) || faults(next.Bytes()) {
			t.Errorf("%d bytes: the stale slice faults: %v; the new one: %v", len(mem), faults(mem), faults(next.Bytes()))
		}
		next.Free()
	}
}

func TestQuarantineIsBoundedAndItsSlotsWorkAgain(t *testing.T) {
	leavesNothing(t)
	for range 3 * quarantineSlots {
		a := must(AllocAuto(sys.PageBytes))
		a.With(func(mem []byte) {
			if !holds(mem, 0) {
				t.Fatal("a new buffer is not zero")
			}
			mem[0] = 1
		})
		a.Free()
	}
	if got := ReadStats(); got.ReservedBytes > int64(2*quarantineSlots*sys.PageBytes) || got.CommittedBytes > 2<<20 {
		t.Errorf("got %+v", got)
	}
}

func TestSlice(t *testing.T) {
	leavesNothing(t)
	type point struct {
		At    int64
		Value [2]float32
		Name  Buffer // a handle holds no pointer
		_     [0]*int
	}
	s := must(MakeSlice[point](1000))
	s.Set(999, point{At: 5})
	s.Items()[0].Value[1] = 2
	if s.Len() != 1000 || s.At(999).At != 5 || s.At(0).Value[1] != 2 || s.At(500).At != 0 {
		t.Errorf("got %d elements: %v, %v", s.Len(), s.At(0), s.At(999))
	}
	wantPanic(t, "out of range", func() { s.At(1000) })
	s.Free()
	wantPanic(t, "use after free", func() { s.At(0) }, func() { s.Set(0, point{}) }, func() { s.Len() }, func() { s.Items() })
	wantPanic(t, "double free", s.Free)
}

func refusal[T any]() string {
	_, sliceErr := MakeSlice[T](1)
	_, viewErr := View[T](nil)
	if sliceErr == nil || viewErr == nil {
		return "accepted"
	}
	return sliceErr.Error()
}

func TestPointersAreRefused(t *testing.T) {
	for want, got := range map[string]string{
		"type *int":            refusal[*int](),
		"type string":          refusal[string](),
		"type []uint8":         refusal[[]byte](),
		"type map":             refusal[map[int]int](),
		"type chan":            refusal[chan int](),
		"type func":            refusal[func()](),
		"type error":           refusal[error](),
		"type unsafe.Pointer":  refusal[unsafe.Pointer](),
		".When[0].loc of type": refusal[struct{ When [2]time.Time }](),
		"takes no memory":      refusal[struct{}](),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestView(t *testing.T) {
	leavesNothing(t)
	b := must(Alloc(16))
	defer b.Free()
	must(View[uint32](b.Bytes()))[1] = 0x01010101
	if got := must(View[uint16](b.Bytes()[:10])); !slices.Equal(got, []uint16{0, 0, 0x0101, 0x0101, 0}) {
		t.Errorf("got %x", got)
	}
	for _, mem := range [][]byte{b.Bytes()[:5], b.Bytes()[1:5]} {
		if _, err := View[uint32](mem); err == nil {
			t.Errorf("%d bytes at %p were accepted", len(mem), mem)
		}
	}
}
