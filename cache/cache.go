package cache

import (
	"fmt"

	"github.com/tare/tare/cache/internal/arena"
	"github.com/tare/tare/cache/internal/cpu"
	"github.com/tare/tare/cache/internal/record"
)

const (
	// MaxKeyBytes is the length of the longest key. The empty key is allowed.
	MaxKeyBytes = record.MaxKeyBytes
	// MaxValueBytes is the length of the longest value in any cache. A value
	// must also be at most an eighth of the cap.
	MaxValueBytes = 512 << 20

	minCapBytes = 1 << 20
	maxCapBytes = arena.MaxBytes
)

// Options configures a Cache.
type Options struct {
	// MaxBytes is the cap on all the memory that the cache holds: keys, values,
	// index and eviction state. It is required, and from 1 MiB to 1 TiB.
	MaxBytes int64
}

// A Cache maps keys to values within a cap on memory. Create one with New. It
// is safe for concurrent use, and keeps no slice that it is given.
type Cache struct {
	store *store
	ns    *namespace
}

// New returns an empty cache. It takes memory as it fills, and starts no
// goroutine.
func New(opts Options) (*Cache, error) {
	if err := checkCap(opts.MaxBytes); err != nil {
		return nil, err
	}
	s := newStore(opts.MaxBytes)
	return &Cache{store: s, ns: s.namespaces[0]}, nil
}

func checkCap(maxBytes int64) error {
	if maxBytes < minCapBytes || maxBytes > maxCapBytes {
		return fmt.Errorf("cache: a cap of %d bytes is out of range: MaxBytes is from 1 MiB (1<<20) to 1 TiB", maxBytes)
	}
	return nil
}

// Close waits for the View callbacks in progress, then empties every namespace
// and returns the memory to the system. Reads then miss, and writes return
// ErrClosed. Closing again does nothing. Inside a callback, Close returns
// ErrInCallback.
func (c *Cache) Close() error {
	s := c.store
	return s.withoutViews(func() error {
		s.sizeMu.Lock()
		defer s.sizeMu.Unlock()
		if s.closed.Load() {
			return nil
		}
		var free func()
		s.exclusively(func() {
			s.closed.Store(true)
			free = s.reset()
		})
		free()
		s.memory.trim()
		if !cpu.Speculate {
			// Otherwise a reader may still be looking, and the addresses, which
			// cost nothing, go when the cache is collected.
			s.memory.unmap()
		}
		return nil
	})
}
