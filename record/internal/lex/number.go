package lex

import (
	"bytes"
	"math"
	"strconv"
)

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

// ParseInteger reads a decimal or hexadecimal integer. Leading zeros do not
// make it octal. Its errors wrap those of strconv.
func ParseInteger(text []byte) (magnitude uint64, negative bool, err error) {
	digits, negative := cutSign(text)
	if bytes.IndexByte(digits, '.') >= 0 {
		return 0, false, strconv.ErrSyntax // strconv's own would allocate
	}
	base := 10
	if len(digits) > 2 && digits[0] == '0' && digits[1]|0x20 == 'x' {
		digits, base = digits[2:], 16
	}
	magnitude, err = strconv.ParseUint(string(digits), base, 64)
	return magnitude, negative && magnitude != 0, err
}

// ParseFloat reads a float of 32 or 64 bits. Every NaN becomes the quiet one
// that flatc writes.
func ParseFloat(text []byte, bits int) (float64, error) {
	if word, _ := cutSign(text); bytes.EqualFold(word, []byte("nan")) {
		return math.Float64frombits(0x7ff8 << 48), nil
	}
	if bytes.IndexByte(text, '_') >= 0 {
		return 0, strconv.ErrSyntax
	}
	return strconv.ParseFloat(string(text), bits)
}
