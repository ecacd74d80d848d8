// Package offheap keeps pointer-free bytes outside the Go heap, without cgo.
//
// The collector neither scans this memory nor counts it towards the heap goal,
// so it costs its own size and not twice that. Never store a Go pointer in it.
//
// Choose a type by who frees the memory:
//
//   - [Buffer], and [Slice] for other element types: its one owner does.
//   - [Shared]: the last of several owners does.
//   - [Auto]: the collector does.
//   - [Region] is address space, for building an allocator of your own.
//
// Every call through a handle whose memory was freed panics, or for a Region
// fails. A slice that was taken from the handle earlier is not checked, unless
// the program is built with -tags offheapdebug: then touching it faults, and
// [CheckLeaks] says where each leak was allocated.
//
// Freed pages go back to the system by themselves.
//
// Under the race detector, which cannot see mapped memory, the bytes come from
// the Go heap.
package offheap
