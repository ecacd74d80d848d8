//go:build !race

package arena

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tare/tare/internal/sys"
)

// On Windows a released page faults, as a protected one does here.
func TestAtTouchesNoOtherSlot(t *testing.T) {
	budget := new(Budget)
	budget.Approach(1 << 20)
	a := New(budget, sys.PageBytes, sys.PageBytes)
	defer a.Unmap()
	_, _, err0 := a.Take()
	second, _, err1 := a.Take()
	if err := errors.Join(err0, err1, unix.Mprotect(a.At(0)[:sys.PageBytes], unix.PROT_NONE)); err != nil {
		t.Fatal(err)
	}
	if mem := a.At(uint64(second) * uint64(sys.PageBytes)); mem[0] != 0 {
		t.Error("a new slot is not zero")
	}
}
