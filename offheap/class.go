package offheap

import "math/bits"

// A class is a size of slot. Sizes go up by 16 bytes to 128, and then in eight
// steps to each doubling, so that rounding wastes at most a ninth. A multiple of
// the page size is always rounded to another.
//
// Slots of class 0 have no bytes. They stand for empty buffers, and for references
// to shared ones.
type class uint8

const (
	maxCachedBytes = 32 << 10
	cachedClasses  = 9 + 8*8

	maxSlotBytes = 4 << 20
	// A buffer above maxSlotBytes has a slab to itself.
	soleClass class = 9 + 8*15
)

func classOf(size int) class {
	if size <= 128 {
		return class((size + 15) >> 4)
	}
	shift := bits.Len(uint(size-1)) - 4
	return class(8*(shift-4) + (size-1)>>shift + 1)
}

func (c class) slotBytes() int {
	if c <= 8 {
		return 16 * int(c)
	}
	return (9 + int(c-9)%8) << (4 + (c-9)/8)
}

// slots is the number in one slab. Unused ones cost only addresses and a few
// bytes of records, while small slabs would use up the kernel's mappings.
func (c class) slots() int {
	const most, slabBytes, fewest = 4096, 1 << 20, 4
	return min(most, max(slabBytes/max(1, c.slotBytes()), fewest))
}
