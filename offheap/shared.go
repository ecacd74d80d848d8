package offheap

import (
	"sync/atomic"
	"unsafe"
)

// A Shared is one reference to bytes that several owners use. The memory is
// freed when the last reference is released.
//
// Each owner has a reference of its own, from Retain. So one that releases twice,
// or reads on after its release, panics then and there, and cannot take the
// memory from under the others. A copy of a Shared is the same reference.
type Shared struct {
	ticket handle // this reference
	owners handle // the count of references
	buffer Buffer
}

const counterBytes = 8

// AllocShared returns the first reference to size zero bytes.
func AllocShared(size int) (Shared, error) {
	buffer, err := Alloc(size)
	if err != nil {
		return Shared{}, err
	}
	owners, err := takeCached(counterBytes, 0)
	if err != nil {
		buffer.Free()
		return Shared{}, err
	}
	counter(owners).Store(1)
	return Shared{newTicket(), owners.handle(), buffer}, nil
}

func counter(s slot) *atomic.Int64 {
	return (*atomic.Int64)(unsafe.Pointer(unsafe.SliceData(s.bytes(counterBytes))))
}

func newTicket() handle {
	ticket, _ := takeCached(0, 0) // it maps nothing, and so cannot fail
	h := ticket.handle()
	if debugging {
		origins.add(origin{handle: h}, reference)
	}
	return h
}

// Retain returns a new reference to the same bytes, to be released on its own.
func (s Shared) Retain() Shared {
	s.ticket.slot()
	counter(s.owners.slot()).Add(1)
	s.ticket = newTicket()
	return s
}

// Release ends this reference. Releasing the zero Shared does nothing.
func (s Shared) Release() {
	if s.ticket.slab == 0 {
		return
	}
	putCached(s.ticket.retire(), 0, 0)
	if debugging {
		origins.remove(origin{handle: s.ticket})
	}
	if counter(s.owners.slot()).Add(-1) == 0 {
		putCached(s.owners.retire(), counterBytes, 0)
		s.buffer.Free()
	}
}

// Bytes returns the memory, which must not be used after this reference's Release.
func (s Shared) Bytes() []byte {
	s.ticket.slot()
	return s.buffer.Bytes()
}

// Len returns the size that was asked for.
func (s Shared) Len() int {
	s.ticket.slot()
	return s.buffer.size
}
