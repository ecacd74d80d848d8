package governor

import (
	"os"
	"runtime/debug"
)

// A knob is a setting of the runtime that the program may turn too. A value
// that the governor did not put there is the program's own from then on.
type knob struct {
	set     func(int64) (previous int64)
	own     int64 // what it would be without the governor
	chosen  bool  // own is somebody's choice, and not the default
	present int64

	// A program that changes a setting for a while puts back what it found,
	// which was the governor's value. That undoes the choice.
	lent       bool
	lentValue  int64
	lentOwn    int64
	lentChosen bool
}

func newPercentKnob(present int64) knob {
	return knob{
		set: func(v int64) int64 { return int64(debug.SetGCPercent(int(v))) },
		own: present, present: present, chosen: present != 100 || os.Getenv("GOGC") != "",
	}
}

func newLimitKnob(present int64) knob {
	return knob{set: debug.SetMemoryLimit, own: present, present: present}
}

// observe takes note of the runtime's present value.
func (k *knob) observe(value int64) {
	switch {
	case value == k.present:
	case k.lent && value == k.lentValue:
		k.own, k.chosen, k.lent = k.lentOwn, k.lentChosen, false
	default:
		if !k.lent {
			k.lent, k.lentValue, k.lentOwn, k.lentChosen = true, k.present, k.own, k.chosen
		}
		k.own, k.chosen = value, true
	}
	k.present = value
}

// turn sets the value, unless the program has just set another.
func (k *knob) turn(value int64) {
	if value == k.present {
		return
	}
	if previous := k.set(value); previous != k.present {
		k.set(previous)
		k.observe(previous)
		return
	}
	k.present = value
}
