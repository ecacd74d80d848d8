package cache

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A hasher hashes keys with random secrets, so that nobody can choose keys that
// collide.
type hasher struct {
	seed    maphash.Seed
	secrets [4]uint64
}

func newHasher() hasher {
	return hasher{maphash.MakeSeed(), [...]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}}
}

func (h *hasher) hash(key []byte) uint64 {
	if len(key) < 8 || len(key) > 16 {
		return maphash.Bytes(h.seed, key)
	}
	// For a key of two words, getting into maphash is a tenth of a whole Get.
	// Two multiplications with a secret in every factor do instead, as they do
	// for Go's own maps on processors without AES.
	first, last := binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[len(key)-8:])
	hi, lo := bits.Mul64(first^h.secrets[0], last^h.secrets[1])
	hi, lo = bits.Mul64(hi^h.secrets[2], lo^h.secrets[3]^uint64(len(key)))
	return hi ^ lo
}
