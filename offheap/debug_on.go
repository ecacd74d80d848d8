//go:build offheapdebug

package offheap

const debugging = true
