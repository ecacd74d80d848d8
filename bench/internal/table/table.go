// Package table prints results as the Markdown tables that the docs carry.
package table

import (
	"fmt"
	"slices"
	"strings"
)

// Head prints a title and a table's column names.
func Head(title string, columns ...string) {
	fmt.Printf("\n%s\n\n", title)
	Row(columns[0], columns[1:]...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

// Row prints one row.
func Row(name string, cells ...string) {
	fmt.Printf("| %s | %s |\n", name, strings.Join(cells, " | "))
}

// Median returns the middle value, or the upper of the two.
func Median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// Targets collects the figures that a benchmark is to reach.
type Targets struct{ rows [][3]string }

// AtLeast records a figure with a floor.
func (t *Targets) AtLeast(what string, got, floor float64) {
	t.add(what, got, fmt.Sprintf("at least %.4g", floor), got >= floor)
}

// AtMost records a figure with a ceiling.
func (t *Targets) AtMost(what string, got, ceiling float64) {
	t.add(what, got, fmt.Sprintf("at most %.4g", ceiling), got <= ceiling)
}

func (t *Targets) add(what string, got float64, target string, met bool) {
	figure := fmt.Sprintf("%.4g", got)
	if !met {
		figure += " **missed**"
	}
	t.rows = append(t.rows, [3]string{what, target, figure})
}

// Print prints the targets, if there are any.
func (t *Targets) Print() {
	if len(t.rows) > 0 {
		Head("Targets", "Measure", "Target", "tare")
	}
	for _, row := range t.rows {
		Row(row[0], row[1:]...)
	}
}
