//go:build linux && !race

package cpu

// Speculate reports whether memory may be read while another goroutine writes
// or releases it, provided that the result is then checked and thrown away.
const Speculate = true

// LoadFence keeps earlier loads before later ones, as x86 does by itself.
func LoadFence() {}

// StoreFence keeps earlier stores before later ones, as x86 does by itself.
func StoreFence() {}

// Prefetch starts to load the cache lines of n bytes at p, valid or not.
//
//go:noescape
func Prefetch(p *byte, n int)

//go:noescape
func prefetch320(p *byte)
