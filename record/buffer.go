package record

// A buffer holds a record as it grows from back to front, children before parents.
// A ref is the distance of a written thing from the record's end; 0 is none.
//
// All before the record is zero, so padding and the end of a string need no
// writing, and nothing of an earlier record can show in them.
type buffer struct {
	bytes    []byte
	ref      uint32 // of what was written last
	align    uint32 // the most that anything written needs
	maxBytes int
	ready    uint64 // the ref up to which there is neither a need to grow nor a limit
	full     bool   // maxBytes was passed, and nothing more is written
}

func (b *buffer) reset(maxBytes int) {
	clear(b.from(b.ref))
	*b = buffer{bytes: b.bytes, align: offsetBytes, maxBytes: maxBytes, ready: uint64(min(len(b.bytes), maxBytes))}
}

// from returns the written bytes from a ref on, until the next write.
func (b *buffer) from(ref uint32) []byte { return b.bytes[len(b.bytes)-int(ref):] }

// room reports whether n more bytes may be written. If not, the buffer is full.
func (b *buffer) room(n uint64) bool {
	if uint64(b.ref)+n > uint64(b.maxBytes) {
		b.full, b.ready = true, 0
	}
	return !b.full
}

// prepend adds a header and then n aligned bytes, all zero, and returns the
// record from the header on. It returns nil if the buffer is full.
func (b *buffer) prepend(header uint32, n uint64, align uint32) []byte {
	ref := (uint64(b.ref)+n+uint64(align-1))&^uint64(align-1) + uint64(header)
	if ref > b.ready && !b.grow(ref) {
		return nil
	}
	b.ref, b.align = uint32(ref), max(b.align, align)
	return b.from(b.ref)
}

func (b *buffer) grow(ref uint64) bool {
	if !b.room(ref - uint64(b.ref)) {
		return false
	}
	written := b.from(b.ref)
	b.ready = min(max(ref, 2*b.ready, 256), uint64(b.maxBytes))
	b.bytes = make([]byte, b.ready)
	copy(b.from(b.ref), written)
	return true
}

func (b *buffer) tooLarge() *pathError {
	return fault(ErrLimit, "larger than MaxBytes, which is %d", b.maxBytes)
}
