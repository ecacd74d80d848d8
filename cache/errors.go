package cache

import "errors"

// Errors may be wrapped with detail; test them with errors.Is.
var (
	// ErrClosed is returned by calls that would change a closed cache.
	ErrClosed = errors.New("cache: closed")
	// ErrTooLarge means that a key or a value is over its limit.
	ErrTooLarge = errors.New("cache: too large")
	// ErrNegativeTTL means that a TTL is below zero.
	ErrNegativeTTL = errors.New("cache: negative TTL; use 0 for no expiry")
	// ErrNoMemory means that the system refused memory, and that evicting could
	// not make up for it.
	ErrNoMemory = errors.New("cache: out of memory")

	// ErrNotFound means that a call needed the key to be present.
	ErrNotFound = errors.New("cache: key not found")
	// ErrExists means that a call needed the key to be absent.
	ErrExists = errors.New("cache: key exists")

	// ErrInCallback is returned instead of a deadlock or an endless recursion.
	ErrInCallback = errors.New("cache: not allowed inside a callback")
)
