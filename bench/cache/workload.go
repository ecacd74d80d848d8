package main

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	keyBytes      = 16
	maxValueBytes = 256 * kib

	// Two sizes of value that stand for a distribution.
	mixedSizes    = -1 // log-uniform from 64 B to 256 KiB
	shiftingSizes = -2 // 256 B, then 4 KiB, then 64 B, then mixed
)

type keyArray = [keyBytes]byte

// scramble is SplitMix64's finalizer, so that keys have no pattern.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A client is one goroutine's buffers.
type client struct {
	store      store
	key        keyArray
	value, dst []byte
	id, sets   int
	_          [64]byte // keeps two clients off one cache line
}

func newClient(s store) *client {
	c := &client{store: s, value: make([]byte, maxValueBytes), dst: make([]byte, maxValueBytes)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(c.value)
	return c
}

func (c *client) keyOf(id uint64) []byte {
	binary.LittleEndian.PutUint64(c.key[:], scramble(id))
	binary.LittleEndian.PutUint64(c.key[8:], id)
	return c.key[:]
}

func (c *client) set(id uint64, size int) {
	// Values differ, as fastcache would store equal large ones only once.
	binary.LittleEndian.PutUint64(c.value, id)
	c.store.set(c.keyOf(id), c.value[:size])
}

// put is set for when no write should be lost to a full buffer.
func (c *client) put(id uint64, size int) {
	c.set(id, size)
	if c.sets++; c.sets%1024 == 0 {
		settle(c.store)
	}
}

func (c *client) get(id uint64, size int) bool {
	v, ok := c.store.get(c.dst[:0], c.keyOf(id), size)
	return ok && len(v) == size && binary.LittleEndian.Uint64(v) == id
}

// sizeOf returns the size of a key's value.
func sizeOf(id uint64, sizes int) int {
	if sizes > 0 {
		return sizes
	}
	return int(64 * math.Pow(maxValueBytes/64, float64(scramble(^id)>>11)/(1<<53)))
}

func meanEntryBytes(sizes int) int {
	switch sizes {
	case mixedSizes:
		return keyBytes + int((maxValueBytes-64)/math.Log(maxValueBytes/64))
	case shiftingSizes:
		return keyBytes + 256
	}
	return keyBytes + sizes
}

// zipf returns a source of ranks below n with exponent 0.99, by the method of
// Gray and others (1994). math/rand's needs an exponent above 1.
func zipf(n int, seed uint64) func() uint64 {
	const theta = 0.99
	zeta := 0.0
	for i := range n {
		zeta += math.Pow(float64(i+1), -theta)
	}
	firstTwo := 1 + math.Pow(2, -theta)
	eta := (1 - math.Pow(2/float64(n), 1-theta)) / (1 - firstTwo/zeta)
	rng := rand.New(rand.NewPCG(seed, 0))
	return func() uint64 {
		switch u := rng.Float64(); {
		case u*zeta < 1:
			return 0
		case u*zeta < firstTwo:
			return 1
		default:
			return min(uint64(n-1), uint64(float64(n)*math.Pow(eta*u-eta+1, 1/(1-theta))))
		}
	}
}
