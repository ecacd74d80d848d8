//go:build timer

package main

import (
	"runtime/debug"
	"time"
)

func init() {
	go func() {
		for range time.Tick(5 * time.Second) {
			debug.FreeOSMemory()
		}
	}()
}
