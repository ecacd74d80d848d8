package sys

import (
	"bytes"
	"math"
	"os"
)

// A StatFile is a file of /proc or /sys that is read again and again. It stays
// open and keeps its buffer, so that a reading is one system call and allocates
// nothing. It suits files that the kernel writes in one piece, and not lists such
// as maps or mountinfo.
type StatFile struct {
	file *os.File
	buf  []byte
}

// OpenStatFile opens the file at path.
func OpenStatFile(path string) (*StatFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &StatFile{file: file, buf: make([]byte, 64)}, nil
}

// Read returns the file's present text, which is valid until the next Read.
func (f *StatFile) Read() ([]byte, error) {
	for {
		n, err := readStart(f.file, f.buf)
		if err != nil {
			return nil, err
		}
		if n < len(f.buf) {
			return f.buf[:n], nil
		}
		f.buf = make([]byte, 4*len(f.buf))
	}
}

// Close closes the file. A nil StatFile is already closed.
func (f *StatFile) Close() {
	if f != nil {
		_ = f.file.Close() // nothing was written
	}
}

// Number reads the decimal number at the start of text, after any blanks, and
// returns the text that follows it. A number too large reads as math.MaxInt64.
func Number(text []byte) (n int64, rest []byte, ok bool) {
	rest = bytes.TrimLeft(text, " \t")
	for len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9' {
		digit := int64(rest[0] - '0')
		if n > (math.MaxInt64-digit)/10 {
			n = math.MaxInt64
		} else {
			n = n*10 + digit
		}
		rest, ok = rest[1:], true
	}
	return n, rest, ok
}

// Field reads the number on the line of text that starts with key and a blank.
func Field(text []byte, key string) (n int64, ok bool) {
	for line := range bytes.Lines(text) {
		if len(line) > len(key) && string(line[:len(key)]) == key && (line[len(key)] == ' ' || line[len(key)] == '\t') {
			n, _, ok = Number(line[len(key):])
			break
		}
	}
	return n, ok
}
