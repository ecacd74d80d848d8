// Package offheap keeps pointer-free bytes outside the Go heap, without cgo.
//
// The collector neither scans this memory nor counts it towards the heap goal,
// so it costs its own size and not twice that. Never store a Go pointer in it.
//
// Under the race detector, which cannot see mapped memory, the bytes come from
// the Go heap.
package offheap
