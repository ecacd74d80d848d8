package ledger

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/tare/tare/internal/sys"
	"github.com/tare/tare/offheap"
)

// SmallBytes is the size of the least buffer, which suits most pipelines whole.
const SmallBytes = 16 << 10

const (
	// Sizes have three significant bits, so at most a fifth of a buffer is waste.
	classes  = 4 * 32
	hotSlots = 64
)

// A Buffer is memory off the heap, where it costs the collector no headroom.
type Buffer struct {
	Bytes  []byte
	region *offheap.Region
}

// A hotSlot keeps one processor's two small buffers, so that a request usually
// takes and returns them without the ledger's lock.
type hotSlot struct {
	buffers [2]atomic.Pointer[Buffer]
	_       [48]byte
}

// idleBuffers is the free buffers of one size, which are still charged.
type idleBuffers struct {
	stack  []*Buffer
	unused int // how many at the bottom were not needed since the last Tidy
}

// classOf rounds a size up to its class.
func classOf(size int) (class, rounded int) {
	size = max(size, SmallBytes) - 1
	shift := bits.Len(uint(size)) - 3
	return shift*4 + size>>shift - 4, (size>>shift + 1) << shift
}

func floorClass(size int) int {
	shift := bits.Len(uint(size)) - 3
	return size >> shift << shift
}

func kindOf(size int) kind {
	if size == SmallBytes {
		return small
	}
	return large
}

func (l *Ledger) hotSlot() *hotSlot {
	p := sys.Pin()
	sys.Unpin()
	return &l.hot[p%hotSlots]
}

// Take returns a buffer of at least size bytes, or nil if there is no room for
// one within wait. Its contents are arbitrary.
func (l *Ledger) Take(size int, wait time.Duration) *Buffer {
	if size <= SmallBytes {
		for slot, i := l.hotSlot(), 0; i < len(slot.buffers); i++ {
			if slot.buffers[i].Load() != nil {
				if b := slot.buffers[i].Swap(nil); b != nil {
					return b
				}
			}
		}
	} else if size > l.MaxBufferBytes() {
		return nil
	}
	// One who would not wait must not take what another is waiting for.
	if wait == 0 && size > SmallBytes && l.Strained() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.take(size); b != nil || wait == 0 {
		return b
	}

	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for {
		if b := l.take(size); b != nil {
			return b
		}
		if l.released == nil {
			l.released = make(chan struct{})
		}
		released := l.released
		l.mu.Unlock()
		select {
		case <-released:
			l.mu.Lock()
		case <-timeout.C:
			l.mu.Lock()
			return l.take(size)
		}
	}
}

func (l *Ledger) take(size int) *Buffer {
	class, size := classOf(size)
	if idle := &l.idle[class]; len(idle.stack) > 0 {
		b := idle.stack[len(idle.stack)-1]
		idle.stack = idle.stack[:len(idle.stack)-1]
		idle.unused = min(idle.unused, len(idle.stack))
		return b
	}
	mapped := sys.RoundUp(size, sys.PageBytes)
	if !l.charge(kindOf(size), mapped) {
		return nil
	}
	region, err := offheap.Reserve(mapped)
	if err == nil {
		if err = region.Commit(0, mapped); err == nil {
			return &Buffer{Bytes: region.Bytes()[:size:size], region: region}
		}
		_ = region.Free()
	}
	l.charged[kindOf(size)] -= int64(mapped)
	return nil
}

// Put gives a buffer back. A nil one is ignored.
func (l *Ledger) Put(b *Buffer) {
	if b == nil {
		return
	}
	if len(b.Bytes) == SmallBytes && !l.Strained() {
		slot := l.hotSlot()
		if slot.buffers[0].CompareAndSwap(nil, b) || slot.buffers[1].CompareAndSwap(nil, b) {
			return
		}
	}
	class, _ := classOf(len(b.Bytes))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle[class].stack = append(l.idle[class].stack, b)
	l.announce()
}

// freeIdle frees the idle buffers: all, or those that were not needed of late.
func (l *Ledger) freeIdle(all bool) {
	for i := 0; all && i < len(l.hot); i++ {
		for j := range l.hot[i].buffers {
			l.free(l.hot[i].buffers[j].Swap(nil))
		}
	}
	for class := range l.idle {
		idle := &l.idle[class]
		if all {
			idle.unused = len(idle.stack)
		}
		for _, b := range idle.stack[:idle.unused] {
			l.free(b)
		}
		idle.stack = append(idle.stack[:0], idle.stack[idle.unused:]...)
		idle.unused = len(idle.stack)
	}
}

func (l *Ledger) free(b *Buffer) {
	if b != nil {
		_ = b.region.Free() // fails only if it is freed twice
		l.charged[kindOf(len(b.Bytes))] -= int64(sys.RoundUp(len(b.Bytes), sys.PageBytes))
	}
}
