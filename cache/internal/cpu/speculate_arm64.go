//go:build linux && !race

package cpu

import "unsafe"

// Speculate reports whether memory may be read while another goroutine writes
// or releases it, provided that the result is then checked and thrown away.
const Speculate = true

// LoadFence keeps earlier loads before later ones.
func LoadFence()

// StoreFence keeps earlier stores before later ones.
func StoreFence()

// Prefetch starts to load the cache line at p.
//
//go:noescape
func Prefetch(p unsafe.Pointer)
