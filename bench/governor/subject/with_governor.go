//go:build governor

package main

import (
	"github.com/tare/tare/cache"
	"github.com/tare/tare/governor"
	_ "github.com/tare/tare/governor/auto"
)

func init() {
	subscribe = func(c *cache.Cache) { governor.Subscribe(c) }
	describe = func() string { return governor.Current().State().String() }
}
