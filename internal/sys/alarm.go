package sys

import (
	"runtime"
	"sync/atomic"
)

// OffHeapGrowth lets the governor hear of off-heap growth at once, however
// seldom it looks otherwise. It counts committed bytes.
var OffHeapGrowth Alarm

// An Alarm rings once when a count passes a mark.
type Alarm struct {
	mark atomic.Int64 // 0 when off
	bell atomic.Pointer[chan struct{}]
}

// Set has the alarm send on *bell, if there is room, once the count passes mark.
// A mark of 0 turns it off.
func (a *Alarm) Set(mark int64, bell *chan struct{}) {
	a.bell.Store(bell)
	a.mark.Store(mark)
}

// Check is called with each new count.
func (a *Alarm) Check(count int64) {
	if mark := a.mark.Load(); mark > 0 && count > mark && a.mark.CompareAndSwap(mark, 0) {
		select {
		case *a.bell.Load() <- struct{}{}:
			runtime.Gosched() // on a busy machine the listener would wait 10 ms for a turn
		default:
		}
	}
}
