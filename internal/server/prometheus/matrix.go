package prometheus

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/tare/tare/series"
)

// maxLabelsBytes bounds what comparing two series may allocate.
const maxLabelsBytes = 32 << 10

// A matrixReader reads an answer that is exactly what a matrixWriter would write,
// and fails on any other. That is stricter than encoding/json can be, and it
// keeps nothing on the heap.
type matrixReader struct {
	rest []byte
	grid
	steps  span
	points []series.Point // room for a window
}

// A sink takes points of one series that lie in one table's steps. Their times
// are step numbers. It reports whether to go on.
type sink func(labels []byte, points []series.Point) bool

func (m *matrixReader) skip(text string) bool {
	if len(m.rest) < len(text) || string(m.rest[:len(text)]) != text {
		return false
	}
	m.rest = m.rest[len(text):]
	return true
}

// read passes all points to add, in runs that end where cut says of their first step.
func (m *matrixReader) read(cut func(step int64) int64, add sink) bool {
	if !m.skip(matrixStart) {
		return false
	}
	var last []byte
	for !m.skip(matrixEnd) {
		if last != nil && !m.skip(",") || !m.skip(seriesStart) {
			return false
		}
		labels := m.rest[:labelsLen(m.rest)]
		m.rest = m.rest[len(labels):]
		if len(labels) == 0 || last != nil && compareLabels(last, labels) >= 0 || !m.skip(valuesStart) || !m.values(labels, cut, add) {
			return false
		}
		last = labels
	}
	return len(m.rest) == 0
}

func (m *matrixReader) values(labels []byte, cut func(int64) int64, add sink) bool {
	run := m.points[:0]
	for left, runEnd := m.steps, int64(0); ; {
		p, ok := m.point()
		if !ok || !left.holds(p.Time) {
			return false
		}
		if p.Time >= runEnd {
			if len(run) > 0 && !add(labels, run) {
				return false
			}
			run, runEnd = run[:0], cut(p.Time)
		}
		run, left.from = append(run, p), p.Time+1
		if !m.skip(",") {
			return m.skip(seriesEnd) && add(labels, run)
		}
	}
}

func (m *matrixReader) point() (p series.Point, ok bool) {
	var scratch [32]byte
	if !m.skip("[") {
		return p, false
	}
	// Whatever is misread here fails the comparison with its own text.
	var ms int64
	text, unit := m.upTo(',', len("9000000000.000")), int64(1000)
	for _, c := range text {
		if c == '.' {
			unit = 1
		} else {
			ms = ms*10 + int64(c-'0')%10
		}
	}
	p.Time = (ms*unit - m.phase) / m.step
	if !bytes.Equal(text, appendTime(scratch[:0], m.time(p.Time))) || !m.skip(`,"`) {
		return p, false
	}
	text = m.upTo('"', maxValueBytes)
	var err error
	p.Value, err = strconv.ParseFloat(string(text), 64)
	return p, err == nil && bytes.Equal(text, appendValue(scratch[:0], p.Value)) && m.skip(`"]`)
}

// upTo takes the text before a mark, or nothing if that is over limit bytes.
func (m *matrixReader) upTo(mark byte, limit int) []byte {
	n := max(0, bytes.IndexByte(m.rest[:min(len(m.rest), limit+1)], mark))
	text := m.rest[:n]
	m.rest = m.rest[n:]
	return text
}

// labelsLen returns the length of the compact JSON object of strings that text
// starts with, or zero.
func labelsLen(text []byte) int {
	text = text[:min(len(text), maxLabelsBytes)]
	n := 1
	for n < len(text) && text[n] != '}' {
		size := stringLen(text[n:])
		if n += size; size == 0 || n == len(text) {
			return 0
		}
		if text[n] == ':' || text[n] == ',' {
			n++
		}
	}
	// The order of series whose bytes were not UTF-8 cannot be told from their text.
	if n++; n > len(text) || text[0] != '{' || !json.Valid(text[:n]) || bytes.Contains(text[:n], []byte(`\ufffd`)) {
		return 0
	}
	return n
}
