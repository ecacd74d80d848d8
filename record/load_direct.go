//go:build amd64 || arm64 || 386

package record

import "unsafe"

// These processors are little-endian and load from any address. The caller has
// checked the bounds.

func load[T Number](base unsafe.Pointer, pos uint32) T { return *(*T)(unsafe.Add(base, pos)) }

func loadSlot(base unsafe.Pointer, pos uint32) uint16 { return *(*uint16)(unsafe.Add(base, pos)) }

func load32(buf []byte, pos uint32) uint32 {
	return *(*uint32)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(buf)), pos))
}

func storeAll[T Number](dst []byte, values []T) {
	copy(dst, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(dst)))
}

// The two Gets are the portable ones with every call spelled out. That just fits
// the budget for inlining, which halves their time; a test watches over it.

// Get returns the field's value, or its default if it is not set.
func (f *NumberField[T]) Get(o Object) T {
	if f.owner != o.typ {
		panic(misuse{f.field, o.typ})
	}
	offset := f.place.fixed
	if f.place.slot < o.vtable.size {
		offset = uint32(*(*uint16)(unsafe.Add(o.base, o.vtable.pos+f.place.slot)))
	}
	if offset != 0 && o.at.pos+offset+uint32(unsafe.Sizeof(f.fallback)) <= o.at.size {
		return *(*T)(unsafe.Add(o.base, o.at.pos+offset))
	}
	return f.fallback
}

// Get returns the field's value, or its default if it is not set.
func (f *BoolField) Get(o Object) bool {
	if f.owner != o.typ {
		panic(misuse{f.field, o.typ})
	}
	offset := f.place.fixed
	if f.place.slot < o.vtable.size {
		offset = uint32(*(*uint16)(unsafe.Add(o.base, o.vtable.pos+f.place.slot)))
	}
	if offset != 0 && o.at.pos+offset < o.at.size {
		return *(*byte)(unsafe.Add(o.base, o.at.pos+offset)) != 0
	}
	return f.fallback
}
