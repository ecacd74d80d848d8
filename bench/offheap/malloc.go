//go:build cgo

package main

// #include <stdlib.h>
// #cgo noescape plain_malloc
// #cgo nocallback plain_malloc
// #cgo nocallback calloc
// #cgo nocallback free
// // C.malloc is a wrapper of cgo's, which takes none of the hints above.
// static void *plain_malloc(size_t size) { return malloc(size); }
import "C"

import "unsafe"

func cMalloc(size int) []byte { return unsafe.Slice((*byte)(C.plain_malloc(C.size_t(size))), size) }
func cCalloc(size int) []byte { return unsafe.Slice((*byte)(C.calloc(1, C.size_t(size))), size) }
func cFree(mem []byte)        { C.free(unsafe.Pointer(&mem[0])) }
