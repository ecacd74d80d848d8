//go:build !linux

package main

import "log"

func main() { log.Fatal("this benchmark reads /proc, and needs Linux") }
