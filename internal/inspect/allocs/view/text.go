package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tare/tare/internal/inspect/allocs"
	"github.com/tare/tare/internal/inspect/allocs/gate"
	"github.com/tare/tare/internal/inspect/allocs/source"
	"github.com/tare/tare/internal/inspect/render"
)

// Parameters of SGR sequences.
const (
	plain  = ""
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

const topFunctions = 8

type screen struct {
	render.Terminal
	strings.Builder
}

func (s *screen) print(style, format string, args ...any) {
	text := render.Plain(fmt.Sprintf(format, args...))
	if s.Color && style != plain {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	s.WriteString(text)
}

func (s *screen) line(style, format string, args ...any) {
	s.print(style, format, args...)
	s.WriteByte('\n')
}

func (s *screen) code(text string) {
	const indent = "         "
	runes := []rune(render.Plain(strings.ReplaceAll(text, "\t", " ")))
	if room := s.Width - len(indent); len(runes) > room {
		runes = append(runes[:room-1], '…')
	}
	if text != "" {
		s.line(green, "%s%s", indent, string(runes))
	}
}

// sites numbers them, and gives each remedy in full only once.
func (s *screen) sites(sites []allocs.Site) {
	given := map[string]int{}
	for i, site := range sites {
		unit := ""
		if site.Benchmark != "" {
			unit = "/op"
		}
		s.WriteByte('\n')
		s.print(bold, "%2d  %s", i+1, where(site.Place))
		s.print(yellow, "  %s", site.Kind)
		s.line(faint, "  %s", source.ShortName(site.Function))
		s.line(plain, "         %s%s, %s%[2]s; flat %[4]s, cum %s", size(site.Bytes), unit, counted(site.Objects, "object"), percent(site.Flat), percent(site.Cum))
		s.code(site.Source)
		if site.Library != nil {
			s.print(faint, "    in   ")
			s.line(plain, "%s", inLibrary(site.Library))
			s.code(site.Library.Source)
		}
		s.WriteString(s.Paragraph("    why  ", site.Why))
		if first, ok := given[site.Fix]; ok {
			site.Fix = fmt.Sprintf("As for %d.", first)
		} else {
			given[site.Fix] = i + 1
		}
		s.WriteString(s.Paragraph("    fix  ", site.Fix))
	}
}

// Text writes the top sites of each run, or all if top is 0.
func Text(w io.Writer, t render.Terminal, r *allocs.Report, top int) error {
	s := &screen{Terminal: t}
	for i, run := range r.Runs {
		if i > 0 {
			s.WriteByte('\n')
		}
		s.line(bold, "%s", title(r, run))
		s.WriteString(s.Paragraph("", summary(run)))
		shown := run.Sites
		if top > 0 {
			shown = shown[:min(top, len(shown))]
			for len(shown) > 1 && isMinor(run, shown[len(shown)-1]) {
				shown = shown[:len(shown)-1]
			}
		}
		s.sites(shown)
		if rest := run.Sites[len(shown):]; len(rest) > 0 {
			share := 0.0
			for _, site := range rest {
				share += site.Flat
			}
			s.WriteByte('\n')
			s.line(faint, "And %s with %s of the %s; --top 0 shows all.", counted(float64(len(rest)), "more site"), percent(share), r.RankedBy)
		}
		if functions := allocating(run, topFunctions); len(functions) > 1 {
			s.WriteByte('\n')
			s.line(faint, "%8s %7s  function, by %s", "flat", "cum", r.RankedBy)
			for _, f := range functions {
				s.line(plain, "%8s %7s  %s", percent(f.Flat), percent(f.Cum), source.ShortName(f.Name))
			}
		}
	}
	_, err := io.WriteString(w, s.String())
	return err
}

// isMinor recognises a benchmark's occasional costs, such as refilling a pool.
func isMinor(run *allocs.Run, site allocs.Site) bool {
	return run.Benchmem != nil && site.Objects < 0.05 && site.Flat < 0.01
}

// allocating returns the first functions that allocate enough themselves to show.
func allocating(run *allocs.Run, most int) []allocs.Function {
	functions := run.Functions[:min(len(run.Functions), most)]
	if i := slices.IndexFunc(functions, func(f allocs.Function) bool { return f.Flat < 0.0005 }); i >= 0 {
		return functions[:i]
	}
	return functions
}

// Verdict writes the outcome of a check, with the new sites of what rose.
func Verdict(w io.Writer, t render.Terminal, v *gate.Verdict) error {
	s := &screen{Terminal: t}
	for _, c := range v.Changes {
		name := c.Benchmark + " in " + c.Package
		switch {
		case c.After == c.Before:
			s.line(plain, "ok    %s: %d allocs/op", name, c.After)
		case c.After < c.Before:
			s.line(green, "ok    %s: fell from %d to %d allocs/op; --save keeps the gain", name, c.Before, c.After)
		default:
			s.line(red, "FAIL  %s: rose from %d to %d allocs/op", name, c.Before, c.After)
			if s.sites(c.NewSites); len(c.NewSites) == 0 {
				s.WriteString(s.Paragraph("      ", "No site stands out. The new objects may be tiny ones, which a profile undercounts; --by objects without --check lists every site."))
			}
			s.WriteByte('\n')
		}
	}
	for _, name := range v.Unsaved {
		s.line(yellow, "new   %s is not in the baseline, so it was not checked", name)
	}
	for _, name := range v.Missing {
		s.line(yellow, "gone  %s is in the baseline, but did not run", name)
	}
	_, err := io.WriteString(w, s.String())
	return err
}
