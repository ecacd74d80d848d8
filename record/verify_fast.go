package record

// Shortcuts for the verifier. They may fail to vouch for what is valid, and then
// the plain check decides.

// A quad holds the sizes and alignment masks of four fields, in 16 bits each,
// as a vtable holds their offsets.
type quad struct{ sizes, alignMasks uint64 }

const (
	lanes    = 0x0001_0001_0001_0001
	laneTops = lanes << 15
	// Two numbers up to this can be added without reaching a lane's top bit.
	laneMost = 0x3fff
)

// quadsFor returns nil if a field is too large for a lane.
func quadsFor(byID []slot) []quad {
	quads := make([]quad, (len(byID)+3)/4)
	for id, s := range byID {
		if s.size > laneMost {
			return nil
		}
		quads[id/4].sizes |= uint64(s.size) << (id % 4 * 16)
		quads[id/4].alignMasks |= uint64(s.align-1) << (id % 4 * 16)
	}
	return quads
}

// surelyPlaced reports whether each of a table's fields is aligned and within
// the record. It checks four at a time.
func (o Object) surelyPlaced() bool {
	pos, left := o.vtable.pos+vtableHeaderBytes, int(o.vtable.size-vtableHeaderBytes)
	if o.typ.quads == nil || pos+uint32(left)+8 > o.at.size {
		return false
	}
	room := uint64(min(o.at.size-o.at.pos, 2*laneMost))*lanes | laneTops
	start := uint64(o.at.pos%maxAlign) * lanes
	var bad uint64
	for _, q := range o.typ.quads[:min(len(o.typ.quads), (left+7)/8)] {
		offsets := load[uint64](o.base, pos)
		if left < 8 {
			offsets &= 1<<(8*uint(left)) - 1
		}
		isSet := (offsets + (laneTops - lanes)) & laneTops
		misaligned := (offsets+start)&q.alignMasks + (laneTops - lanes)
		outside := ^(room - offsets - q.sizes)
		bad |= offsets&^(laneMost*lanes) | isSet&(misaligned|outside)
		pos, left = pos+8, left-8
	}
	return bad == 0
}

// surelyASCII checks a string eight bytes at a time. For a short one it looks
// at the bytes before it too, of which there are at least eight.
func surelyASCII(buf []byte, start, end uint32) bool {
	seen := le.Uint64(buf[end-8 : end])
	for ; start+8 < end; start += 8 {
		seen |= le.Uint64(buf[start : start+8])
	}
	return seen&0x8080_8080_8080_8080 == 0
}
