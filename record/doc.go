// Package record reads and writes FlatBuffers whose schema is known only at run
// time, without allocating. The bytes are the standard ones, which flatc and its
// generated code in any language read and write.
//
// [Load] a schema and bind a handle to each field that you need, once. Then open
// each record, with [Type.Open] or, if it came from outside, [Type.Verify], and
// read it through the handles. To write, use the same handles on a [Builder]'s
// drafts. [Object.Lookup] and [Object.All] read without handles.
//
// # Handles
//
//	Field's type          Handle           Vector or array of them
//	bool                  BoolField        BoolsField
//	integer, enum, float  NumberField[T]   NumbersField[T]
//	string                StringField      StringsField
//	table, struct         ObjectField      ObjectsField
//	union                 UnionField       UnionsField
//
// Each has Bind, Get, IsSet, Clear and Field. A bound handle is safe for
// concurrent use. It belongs to one type of one [Schema], and panics if used on
// another, or before it is bound. Such mistakes of a program panic; nothing in
// a record, a schema or JSON does.
//
// # Ownership
//
// Nothing that is read is copied. An [Object], a [Value], a vector and each
// []byte from them are valid for as long as the record's bytes stay as they are.
// Those may have any alignment, and may lie outside the Go heap. A Builder
// copies all that it is given, and appends its result to the caller's buffer.
package record
