// Package column codes short runs of integers and of floats, exactly.
//
// A float column turns its values into integer columns, and an integer column
// turns its values into small residuals, which it packs into bits. Each step has
// a few modes. The encoder guesses which is shortest, and a wrong guess costs
// only bytes: every mode can hold every input. docs/series-format.md is the
// specification.
//
// A column does not hold its own length, which is from 1 to MaxLen. Floats are
// passed as their bits, so that no instruction can quieten a NaN.
package column

// MaxLen is the most values in a column. It is long enough to make headers
// negligible, and short enough that the work stays in the processor's cache.
const MaxLen = 1024

// An integer column's first byte.
const (
	orderMask = 3      // how many times the values were differenced
	signed    = 1 << 2 // residuals lie on both sides of the base
	hasBase   = 1 << 3
	hasFactor = 1 << 4
	grouped   = 1 << 5 // a width for each group of residuals
	patched   = 1 << 6 // one width, and a list of the bits above it
)

// A float column's first byte.
const (
	asBits = iota
	asFractions
	asDictionary
)

const (
	maxOrder = 2
	groupLen = 8
	// maxDepth is the depth at which a column may hold no further columns.
	maxDepth = 2
)

// scratch lends working space in stack order.
type scratch struct {
	words []int64
	used  int
}

func (s *scratch) take(n int) []int64 {
	start := s.used
	s.used += n + Slack
	return s.words[start : start+n : s.used]
}

func (s *scratch) rewind(used int) { s.used = used }

func zigzag(v int64) int64   { return v<<1 ^ v>>63 }
func unzigzag(u int64) int64 { return int64(uint64(u)>>1) ^ -(u & 1) }

func groups(n int) int { return (n + groupLen - 1) / groupLen }
