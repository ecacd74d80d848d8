package governor

import (
	"strconv"
	"time"

	"github.com/tare/tare/governor/internal/control"
	"github.com/tare/tare/internal/bytesize"
)

// Pressure says how well the process fits its budget.
type Pressure int

const (
	// PressureNone means that there is no budget, or room to spare in it.
	PressureNone = Pressure(control.None)
	// PressureTight means that the budget holds, at the price of more
	// collections or smaller subscribers.
	PressureTight = Pressure(control.Tight)
	// PressureOver means that the live data does not fit, and the budget is passed.
	PressureOver = Pressure(control.Over)
)

// String returns "none", "tight" or "over".
func (p Pressure) String() string {
	switch p {
	case PressureNone:
		return "none"
	case PressureTight:
		return "tight"
	case PressureOver:
		return "over"
	}
	return "Pressure(" + strconv.Itoa(int(p)) + ")"
}

// MarshalText makes a Pressure a word in JSON and in logs.
func (p Pressure) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// State is what the governor last saw and decided, at most a second ago.
type State struct {
	Pressure Pressure
	// Reason explains the last decision to a person. Its wording may change.
	Reason string

	// RSSBytes is resident memory, without mapped data files.
	RSSBytes int64
	// BudgetBytes is the RSS to stay within, or 0 when there is no budget. Under a
	// cgroup's limit or KeepFree it moves with what others use.
	BudgetBytes int64
	// CgroupLimitBytes is the tightest limit on the process, or 0.
	CgroupLimitBytes int64
	// LiveHeapBytes is what the last cycle found live.
	LiveHeapBytes int64
	// NonGoBytes is the part of RSSBytes that the Go runtime does not count:
	// off-heap memory, C memory and the program's code.
	NonGoBytes int64
	// HeadroomBytes is how much garbage may gather between two cycles.
	HeadroomBytes int64

	// GCPercent and MemoryLimitBytes are the runtime's settings, as runtime/debug
	// gives them: -1 and math.MaxInt64 mean off.
	GCPercent        int
	MemoryLimitBytes int64
	// CycleCost is the estimated CPU time of one GC cycle.
	CycleCost time.Duration

	// Releases counts the collections forced so as to return memory.
	Releases int64
	// ShedBytes is the sum of all that subscribers have given up.
	ShedBytes int64
}

// String sums the state up in one line.
func (s State) String() string {
	text := "RSS " + bytesize.Format(s.RSSBytes)
	if s.BudgetBytes > 0 {
		text += " of " + bytesize.Format(s.BudgetBytes)
	}
	gogc := "off"
	if s.GCPercent >= 0 {
		gogc = strconv.Itoa(s.GCPercent)
	}
	return text + ", live heap " + bytesize.Format(s.LiveHeapBytes) + ", GOGC " + gogc +
		", pressure " + s.Pressure.String() + ": " + s.Reason
}
