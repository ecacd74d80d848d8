package record

import "math"

// Options say how a record is framed and what is accepted. The zero value suits
// most uses.
type Options struct {
	// SizePrefixed records begin with their length in four bytes. A reader
	// ignores what follows the record.
	SizePrefixed bool
	// NoIdentifier leaves the schema's file_identifier unchecked and unwritten.
	NoIdentifier bool
	// AllowNonUTF8 lets strings hold any bytes.
	AllowNonUTF8 bool
	Limits
}

// Limits bound the time and memory that a record can ask for. A field that is
// not positive has its default.
type Limits struct {
	// MaxBytes bounds a record's size. The default and the most is 2 GiB less a
	// byte for reading, and 1 GiB for writing.
	MaxBytes int
	// MaxDepth bounds how deep tables nest. The default is 64, and the most 10,000.
	MaxDepth int
	// MaxWork bounds a walk over the whole record, in which data that is referred
	// to many times counts each time. A table counts 16 and one for each slot of
	// its vtable; a string, vector or struct counts its bytes. The default is
	// 4,194,304 and 64 for each byte of the record.
	MaxWork int64
}

const (
	maxReadBytes  = math.MaxInt32
	maxWriteBytes = 1 << 30 // beyond it, flatbuffers.Builder panics
	tableWork     = 16
)

func (l Limits) bytes(most int) int {
	if l.MaxBytes > 0 {
		return min(l.MaxBytes, most)
	}
	return most
}

func (l Limits) depth() int {
	if l.MaxDepth > 0 {
		return min(l.MaxDepth, 10_000)
	}
	return 64
}

func (l Limits) work(recordBytes uint32) int64 {
	if l.MaxWork > 0 {
		return l.MaxWork
	}
	return 4<<20 + 64*int64(recordBytes)
}
