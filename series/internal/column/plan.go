package column

import (
	"math"
	"math/bits"
	"slices"
)

// A long column is judged by a few runs of it. They are runs, and not single
// values, because differences and groups both depend on neighbours.
const (
	sampleRuns = 8
	runLen     = 16
	sampleLen  = sampleRuns * runLen
)

// A shape is how values become residuals.
type shape struct {
	order  int
	signed bool
}

// chooseShape returns the shape that looks shortest, and its likely length in bits.
func (e *Encoder) chooseShape(values []int64, depth int) (best shape, cost int) {
	if !slices.ContainsFunc(values, func(v int64) bool { return v != values[0] }) {
		return shape{}, 0
	}
	defer e.rewind(e.used)
	sample, trial := e.take(sampleLen), e.take(sampleLen)
	cost = math.MaxInt
	// The lists within a column are too short and rough to gain from the last order.
	for order := range min(maxOrder+1-min(depth, 1), len(values)) {
		n := sampleDifferences(sample, values, order)
		for _, signed := range []bool{false, true} {
			if order > 1 && !signed {
				continue
			}
			copy(trial, sample[:n])
			base, _ := reduce(trial[:n], signed)
			c := choosePacking(trial[:n], depth).cost*(len(values)-order)/n + widthOf(zigzag(base))
			if order > 0 {
				c += 8*order + widthOf(zigzag(values[0]))
			}
			// Earlier shapes decode faster, so a later one must be clearly shorter.
			if c+c/32 < cost {
				best, cost = shape{order, signed}, c
			}
		}
	}
	return best, cost
}

// sampleDifferences writes at most sampleLen differences, and returns their number.
func sampleDifferences(out, values []int64, order int) int {
	n := len(values) - order
	if n <= sampleLen {
		difference(out[:n], values, order)
		return n
	}
	for run := range sampleRuns {
		difference(out[run*runLen:][:runLen], values[run*(n-runLen)/(sampleRuns-1):], order)
	}
	return sampleLen
}

// difference fills out with the first differences of an order.
func difference(out, values []int64, order int) {
	switch order {
	case 0:
		copy(out, values)
	case 1:
		for i := range out {
			out[i] = values[i+1] - values[i]
		}
	default:
		for i := range out {
			out[i] = values[i+2] - 2*values[i+1] + values[i]
		}
	}
}

// reduce turns each value into the unsigned residual r of base + r*factor, with
// a zigzag if it is signed. All arithmetic wraps, as the decoder's does.
func reduce(values []int64, signed bool) (base, factor int64) {
	if signed {
		base = middle(values)
	} else {
		base = slices.Min(values)
	}
	var divisor uint64
	for _, v := range values {
		if v != base {
			if divisor = gcd(magnitude(v-base), divisor); divisor == 1 {
				break
			}
		}
	}
	factor = int64(max(divisor, 1))
	for i, v := range values {
		if v -= base; factor != 1 && v != 0 {
			v /= factor
		}
		if signed {
			v = zigzag(v)
		}
		values[i] = v
	}
	return base, factor
}

// middle returns about the median.
func middle(values []int64) int64 {
	var buf [15]int64
	few := buf[:min(len(buf), len(values))]
	for i := range few {
		few[i] = values[(2*i+1)*len(values)/(2*len(few))]
	}
	slices.Sort(few)
	return few[len(few)/2]
}

func magnitude(v int64) uint64 {
	if v < 0 {
		return -uint64(v)
	}
	return uint64(v)
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func widthOf(residual int64) int { return bits.Len64(uint64(residual)) }

// A packing is how residuals become bits.
type packing struct {
	mode  byte // zero, grouped or patched
	width uint
	cost  int // in bits, roughly
}

// What the nested columns tend to cost, in bits.
const (
	columnBits     = 24
	groupWidthBits = 3
	// Beyond the logarithm of its gap and its own high bits. It errs on the high
	// side, as patches are also the slowest thing to decode.
	patchBits = 6
)

func choosePacking(residuals []int64, depth int) packing {
	var counts [2][65]int32 // two, so that equal neighbours do not wait for each other
	n, widest, groupedCost := len(residuals), 0, columnBits
	for g := range groups(n) {
		var all int64
		members := group(residuals, g)
		for i, r := range members {
			all |= r
			counts[i&1][widthOf(r)]++
		}
		widest = max(widest, widthOf(all))
		groupedCost += len(members)*widthOf(all) + groupWidthBits
	}
	best := packing{0, uint(widest), n * widest}
	if depth == maxDepth {
		return best
	}
	if groupedCost < best.cost {
		best = packing{mode: grouped, cost: groupedCost}
	}
	patches, highBits := 0, 0
	for width := widest - 1; width >= 0; width-- {
		patches += int(counts[0][width+1] + counts[1][width+1])
		highBits += patches
		gapBits := bits.Len(uint(n)) - bits.Len(uint(patches))
		if cost := n*width + 2*columnBits + patches*(gapBits+patchBits) + highBits; cost < best.cost {
			best = packing{patched, uint(width), cost}
		}
	}
	return best
}
