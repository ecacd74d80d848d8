//go:build !amd64 && !arm64 && !386

package record

import "unsafe"

// Here a load may need alignment, as floats do on 32-bit ARM, or another byte
// order. The caller has checked the bounds.

func load[T Number](base unsafe.Pointer, pos uint32) (x T) {
	return fromBits[T](getBits(unsafe.Slice((*byte)(unsafe.Add(base, pos)), unsafe.Sizeof(x))))
}

func loadSlot(base unsafe.Pointer, pos uint32) uint16 {
	return le.Uint16((*[2]byte)(unsafe.Add(base, pos))[:])
}

func load32(buf []byte, pos uint32) uint32 { return le.Uint32(buf[pos:]) }

func storeAll[T Number](dst []byte, values []T) {
	size := int(sizeOf[T]())
	for i, x := range values {
		putBits(dst[i*size:][:size], toBits(x))
	}
}

// Get returns the field's value, or its default if it is not set.
func (f *NumberField[T]) Get(o Object) T {
	f.check(o)
	if pos := o.find(f.place, sizeOf[T]()); pos != 0 {
		return load[T](o.base, pos)
	}
	return f.fallback
}

// Get returns the field's value, or its default if it is not set.
func (f *BoolField) Get(o Object) bool {
	f.check(o)
	if pos := o.find(f.place, 1); pos != 0 {
		return load[uint8](o.base, pos) != 0
	}
	return f.fallback
}
