package offheap

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tare/tare/internal/sys"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantPanic(t *testing.T, message string, calls ...func()) {
	t.Helper()
	for i, call := range calls {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, message) {
					t.Errorf("call %d: got the panic %q, want %q", i, got, message)
				}
			}()
			call()
		}()
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s: %+v", what, ReadStats())
		}
	}
}

// leavesNothing has the test fail unless it frees all that it allocates. It also
// leaves no memory for the timer to release in the middle of another test.
func leavesNothing(t *testing.T) {
	t.Cleanup(func() {
		if err := CheckLeaks(); err != nil {
			t.Error(err)
		}
		emptyQuarantine()
		Trim()
		if got := ReadStats(); got != (Stats{}) {
			t.Errorf("after the test: %+v", got)
		}
	})
}

func emptyQuarantine() {
	quarantine.mu.Lock()
	defer quarantine.mu.Unlock()
	for _, s := range quarantine.slots {
		s.discharge()
	}
	quarantine.slots = nil
	quarantine.bytes.Store(0)
}

func fill(mem []byte, value byte) {
	if len(mem) > 0 {
		mem[0] = value
		for done := 1; done < len(mem); done *= 2 {
			copy(mem[done:], mem[:done])
		}
	}
}

func holds(mem []byte, value byte) bool { return bytes.Count(mem, []byte{value}) == len(mem) }

func logUniform(random *rand.Rand, low, high float64) int {
	return int(low * math.Pow(high/low, random.Float64()))
}

var edgeSizes = []int{0, 1, 16, 17, 129, 4096, 4097, maxCachedBytes, maxCachedBytes + 1, maxSlotBytes, maxSlotBytes + 1}

func TestClasses(t *testing.T) {
	for size := 1; size <= maxSlotBytes; size += 1 + size>>12 {
		c := classOf(size)
		if got := c.slotBytes(); got < size || got%16 != 0 || got > size+max(15, size/8) || (c-1).slotBytes() >= size {
			t.Fatalf("%d bytes get a slot of %d", size, got)
		}
	}
	for _, page := range []int{4 << 10, 16 << 10, 64 << 10} {
		for size := page; size <= maxSlotBytes; size += page {
			if got := classOf(size).slotBytes(); got%page != 0 {
				t.Fatalf("%d bytes get a slot of %d, which is not whole pages", size, got)
			}
		}
	}
	if classOf(maxCachedBytes) != cachedClasses-1 || classOf(maxSlotBytes) != soleClass-1 {
		t.Error("the counts of classes do not match their sizes")
	}
}

func TestAllocZeroesWhatWasUsed(t *testing.T) {
	leavesNothing(t)
	for _, size := range edgeSizes {
		for range 3 {
			b := must(Alloc(size))
			mem := b.Bytes()
			if b.Len() != size || len(mem) != size || cap(mem) != size || !holds(mem, 0) {
				t.Fatalf("Alloc(%d): %d bytes of %d, zero: %v", size, len(mem), cap(mem), holds(mem, 0))
			}
			if size > 0 && reflect.ValueOf(mem).Pointer()%16 != 0 {
				t.Errorf("Alloc(%d) is not aligned", size)
			}
			if got := ReadStats(); got.LiveBytes != int64(size) || got.LiveBuffers != 1 || got.CommittedBytes < int64(size) {
				t.Errorf("Alloc(%d): %+v", size, got)
			}
			fill(mem, 0xff)
			b.Free()
		}
	}
}

func TestBadSizesAreErrors(t *testing.T) {
	leavesNothing(t)
	sizes := []int{-1, math.MinInt, math.MaxInt}
	if bits.UintSize == 64 && runtime.GOOS == "linux" {
		sizes = append(sizes, math.MaxInt/16) // passes the checks, and is refused by the system
		if policy, _ := os.ReadFile("/proc/sys/vm/overcommit_memory"); string(policy) != "1\n" {
			sizes = append(sizes, math.MaxInt>>20) // 8 TiB: there are addresses for it, but no memory
		}
	}
	for _, size := range sizes {
		_, err := Alloc(size)
		_, sharedErr := AllocShared(size)
		_, autoErr := AllocAuto(size)
		_, sliceErr := MakeSlice[int64](size)
		if err == nil || sharedErr == nil || autoErr == nil || sliceErr == nil {
			t.Errorf("size %d: got %v, %v, %v, %v", size, err, sharedErr, autoErr, sliceErr)
		}
	}
}

func TestStaleHandlesPanic(t *testing.T) {
	leavesNothing(t)
	for _, size := range edgeSizes {
		stale := must(Alloc(size))
		stale.Free()
		check := func() {
			wantPanic(t, "use after free", func() { stale.Bytes() }, func() { stale.Len() })
			wantPanic(t, "double free", stale.Free)
		}
		check()
		sameSlot := must(Alloc(size))
		check()
		sameSlot.Free()
		emptyQuarantine()
		Trim()
		check()
		newSlab := must(Alloc(size))
		check()
		newSlab.Free()
	}
	Buffer{}.Free()
	wantPanic(t, "zero handle", func() { Buffer{}.Bytes() })
}

func TestOneOfTwoRacingFreesPanics(t *testing.T) {
	leavesNothing(t)
	const rounds = 2000
	var panics atomic.Int32
	for range rounds {
		b := must(Alloc(64))
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				defer func() {
					if recover() != nil {
						panics.Add(1)
					}
				}()
				b.Free()
			})
		}
		wg.Wait()
	}
	if panics.Load() != rounds {
		t.Errorf("%d panics in %d double frees", panics.Load(), rounds)
	}
}

// Goroutines allocate, swap and free while the allocator is trimmed under them.
// Any overlap, or a release of a page in use, spoils a pattern.
func TestBuffersKeepTheirBytes(t *testing.T) {
	leavesNothing(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(6))
	type marked struct {
		Buffer
		mark byte
	}
	free := func(b *marked) {
		if b != nil {
			if !holds(b.Bytes(), b.mark) {
				t.Errorf("a buffer of %d bytes was overwritten", b.Len())
			}
			b.Free()
		}
	}
	var table [2000]atomic.Pointer[marked]
	var wg sync.WaitGroup
	for seed := range uint64(6) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := range 8000 {
				b := &marked{must(Alloc(logUniform(random, 1, 70_000) - 1)), byte(1 + random.IntN(255))}
				if !holds(b.Bytes(), 0) {
					t.Errorf("a new buffer of %d bytes is not zero", b.Len())
				}
				fill(b.Bytes(), b.mark)
				free(table[random.IntN(len(table))].Swap(b))
				if i%1000 == 0 {
					Trim()
				}
			}
		})
	}
	wg.Wait()
	for i := range table {
		free(table[i].Load())
	}
}

func TestFreeingReturnsPages(t *testing.T) {
	if debugging {
		t.Skip("each buffer has its own pages")
	}
	leavesNothing(t)
	before, noRSS := sys.ReadRSS()
	random := rand.New(rand.NewPCG(1, 1))
	var buffers []Buffer
	for ReadStats().LiveBytes < 128<<20 {
		b := must(Alloc(logUniform(random, 64, 64<<10) * sys.PageBytes / 4096))
		fill(b.Bytes(), 1)
		buffers = append(buffers, b)
	}
	random.Shuffle(len(buffers), reflect.Swapper(buffers))
	kept := buffers[:len(buffers)/10]
	for _, b := range buffers[len(kept):] {
		b.Free()
	}
	stats := ReadStats()
	if stats.CommittedBytes > 2*stats.LiveBytes {
		t.Errorf("%d bytes are committed for %d live", stats.CommittedBytes, stats.LiveBytes)
	}
	if after, _ := sys.ReadRSS(); noRSS == nil && !sys.Race && after.Bytes-before.Bytes > 2*stats.LiveBytes {
		t.Errorf("RSS grew by %d bytes for %d live", after.Bytes-before.Bytes, stats.LiveBytes)
	}
	for _, b := range kept {
		b.Free()
	}
	eventually(t, "all is returned without Trim", func() bool { return ReadStats() == Stats{} })
}

func TestBatchesKeepTheirPages(t *testing.T) {
	if debugging {
		t.Skip("each buffer has its own pages")
	}
	leavesNothing(t)
	var batch [64]Buffer
	eventually(t, "a batch's pages outlast it", func() bool {
		for i := range batch {
			batch[i] = must(Alloc(128 << 10))
		}
		for _, b := range batch {
			b.Free()
		}
		return ReadStats().CommittedBytes >= 8<<20
	})
}

func TestNoHeapAllocation(t *testing.T) {
	if debugging {
		t.Skip("stacks are recorded")
	}
	leavesNothing(t)
	for _, size := range []int{64, 4096, 100_000} {
		if n := testing.AllocsPerRun(1000, func() {
			must(Alloc(size)).Free()
			must(MakeSlice[struct{ A, B int32 }](size / 8)).Free()
			s := must(AllocShared(size))
			s.Retain().Release()
			s.Release()
		}); n != 0 {
			t.Errorf("%d bytes: %v heap allocations", size, n)
		}
	}
}

func leakABuffer() Buffer { return must(Alloc(1000)) }

func TestCheckLeaks(t *testing.T) {
	leavesNothing(t)
	for range 2 {
		defer leakABuffer().Free()
	}
	want := []string{"2000 bytes in 2 buffers", "offheapdebug"}
	if debugging {
		region := must(Reserve(1 << 16))
		defer func() { _ = region.Free() }()
		defer must(AllocShared(0)).Release()
		want = []string{"2000 bytes in 2 allocations", "leakABuffer", "buffer_test.go:", "65536 bytes in 1", "1 unreleased references"}
	}
	for _, text := range want {
		if err := CheckLeaks(); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q in it", err, text)
		}
	}
}
