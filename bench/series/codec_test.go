package main

import (
	"testing"

	"github.com/tare/tare/series"
)

// BenchmarkEncode is for profiles.
func BenchmarkEncode(b *testing.B) {
	corpus, err := readGroups("server", "traffic", "temperature", "fleet", "can")
	if err != nil {
		b.Skip(err)
	}
	var buf []byte
	for b.Loop() {
		for _, g := range corpus {
			for _, chunk := range g.chunks(chunkLen) {
				buf = series.AppendChunk(buf[:0], chunk)
			}
		}
	}
}
