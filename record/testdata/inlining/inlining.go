// Package inlining is compiled by TestScalarReadsAreInlined.
package inlining

import "github.com/tare/tare/record"

func Read(o record.Object, n *record.NumberField[int32], b *record.BoolField) (int32, bool) {
	return n.Get(o), b.Get(o)
}
