package render

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tare/tare/internal/inspect/report"
)

const (
	labelWidth  = 11
	shownSites  = 5
	labelFormat = "%-11s"
)

// Report writes a process's report.
func (t Terminal) Report(w io.Writer, r *report.Report) error {
	s := &screen{Terminal: t}
	s.line(bold, "%s", headline(r))
	s.newline()
	parts := shownParts(r)
	var largest int64
	for _, p := range parts {
		largest = max(largest, p.Bytes)
	}
	for _, p := range parts {
		s.print(normal, "  %-28s %9s %3.0f%% ", p.Label, size(p.Bytes), 100*share(p.Bytes, r.RSS))
		s.line(kindStyles[p.Kind], "%s", bar(share(p.Bytes, largest), min(40, t.Width-47)))
	}
	s.newline()
	s.facts(reportFacts(r))
	s.sparklines(r.Timeline)
	s.findings(r.Findings, verdict(r))

	if len(r.Sites) > 0 {
		s.newline()
		s.line(bold, "Allocation sites of the live heap (sampled, %s in all)", size(*r.Go.Profiled))
		for i, site := range r.Sites[:min(len(r.Sites), shownSites)] {
			if i > 0 && site.Bytes < *r.Go.Profiled/100 { // a sample or two
				break
			}
			place := fmt.Sprintf("%s:%d", path.Base(site.File), site.Line)
			s.print(normal, "  %9s  %s  ", size(site.Bytes), keepEnd(site.Function, t.Width-15-len(place)))
			s.line(faint, "%s", place)
			if site.Caller != "" {
				s.line(faint, "%13sunder %s", "", keepEnd(site.Caller, t.Width-19))
			}
		}
	}
	s.remarks(r.Missing, r.Notes)
	return s.writeTo(w)
}

// keepEnd shortens a name from its start, where the import path is.
func keepEnd(name string, width int) string {
	if runes := []rune(name); len(runes) > max(width, 20) {
		return "…" + string(runes[len(runes)-max(width, 20)+1:])
	}
	return name
}

func (s *screen) facts(facts []fact) {
	for _, f := range facts {
		s.paragraph(normal, fmt.Sprintf(labelFormat, f.Label), f.Text)
	}
}

func (s *screen) findings(findings []report.Finding, verdict string) {
	if verdict != "" {
		s.newline()
		s.line(green, "%s", verdict)
	}
	for i, f := range findings {
		paste, why := splitFix(f)
		s.newline()
		s.line(bold, "%d. %s", i+1, findingTitle(f))
		s.paragraph(normal, "   ", f.Evidence)
		s.print(faint, "   Fix: ")
		s.line(green, "%s", paste)
		s.paragraph(normal, "        ", why)
	}
}

func (s *screen) remarks(missing []report.Gap, notes []string) {
	if len(missing)+len(notes) > 0 {
		s.newline()
	}
	for _, gap := range missing {
		s.paragraph(yellow, "Missing: ", gap.What+", because "+gap.Why+".")
		if gap.Fix != "" {
			s.print(faint, "    Run: ")
			s.line(green, "%s", gap.Fix)
		}
	}
	for _, note := range notes {
		s.paragraph(normal, "Note: ", note)
	}
}

// sparklines draws each series of a timeline in a line, all to one scale.
func (s *screen) sparklines(points []report.Point) {
	if len(points) < 2 {
		return
	}
	width, top := max(10, s.Width-labelWidth-11), timelineTop(points)
	from, to := points[0].Seconds, points[len(points)-1].Seconds
	for _, series := range timelineSeries {
		var line strings.Builder
		var peak int64
		next := 0
		for cell := 1; cell <= width; cell++ {
			// A cell shows its largest reading, or else lies between its neighbours.
			value, end := int64(-1), from+(to-from)*float64(cell)/float64(width)
			for ; next < len(points) && (cell == width || points[next].Seconds <= end); next++ {
				value = max(value, series.value(points[next]))
			}
			if value < 0 {
				a, b := points[max(0, next-1)], points[min(next, len(points)-1)]
				value = series.value(a) + int64(float64(series.value(b)-series.value(a))*(end-a.Seconds)/max(b.Seconds-a.Seconds, 1e-9))
			}
			peak = max(peak, value)
			line.WriteRune([]rune("▁▂▃▄▅▆▇█")[int(7.99*min(max(share(value, top), 0), 1))])
		}
		if peak > 0 {
			s.print(faint, labelFormat, series.name)
			s.print(series.style, "%s", line.String())
			s.line(normal, " %9s", size(peak))
		}
	}
}

// Trace writes what a gctrace log shows.
func (t Terminal) Trace(w io.Writer, trace *report.Trace) error {
	s := &screen{Terminal: t}
	s.line(bold, "%s", traceHeadline(trace))
	s.newline()
	s.facts(traceFacts(trace))
	s.sparklines(trace.Timeline)
	s.findings(trace.Findings, traceVerdict(trace))
	s.remarks(nil, trace.Notes)
	return s.writeTo(w)
}

// Listing writes the list of Go processes.
func (t Terminal) Listing(w io.Writer, l *report.Listing) error {
	s := &screen{Terminal: t}
	if len(l.Processes) == 0 {
		s.line(normal, "No Go process is visible here.")
	} else {
		s.line(bold, "%8s  %-16s %-10s %9s %10s %15s", "PID", "NAME", "GO", "RSS", "LIVE HEAP", "OVERHEAD")
	}
	for _, p := range l.Processes {
		version, _, _ := strings.Cut(p.Version, " ")
		s.print(normal, "%8d  %-16s %-10s %9s ", p.PID, Plain(p.Name), version, size(p.RSS))
		if p.Live == nil {
			s.line(faint, " %s", p.Why)
		} else {
			s.line(normal, "%10s %10s %3.0f%%", size(*p.Live), size(*p.Overhead), 100*share(*p.Overhead, p.RSS))
		}
	}
	if len(l.Processes) > 0 {
		s.newline()
		s.line(faint, "Overhead is RSS less the live heap. `tare explain PID` says what it is.")
	}
	if l.Denied > 0 {
		s.line(yellow, "Not permitted to look at %d more, which may be Go; `sudo tare explain` can.", l.Denied)
	}
	return s.writeTo(w)
}

// Tuning writes the trials as a chart, by overhead, and the recommendation.
func (t Terminal) Tuning(w io.Writer, tuning *report.Tuning) error {
	s := &screen{Terminal: t}
	s.line(bold, "%s", report.Quote(tuning.Command...))
	s.newline()
	var nameWidth int
	var topOverhead, topCPU float64
	for _, trial := range tuning.Trials {
		nameWidth = max(nameWidth, len(trial.Label()))
		topOverhead, topCPU = max(topOverhead, trial.Overhead.Max), max(topCPU, trial.CPU.Max)
	}
	barWidth := min(max((t.Width-nameWidth-53)/2, 4), 16)
	s.line(bold, "  %-*s %13s %9s %*s %11s %*s %10s", nameWidth, "SETTING", "PEAK RSS", "OVERHEAD", barWidth, "", "CPU", barWidth, "", "GC/S")
	for _, trial := range byOverhead(tuning) {
		mark, st := " ", normal
		if r := tuning.Recommendation; r != nil && r.Setting == trial.Setting {
			mark, st = "→", green
		}
		s.print(st, "%s %-*s ", mark, nameWidth, trial.Label())
		if trial.Failure != "" {
			s.line(faint, "%s", trial.Failure)
			continue
		}
		cells := trialCells(trial, tuning.Trials[0])
		s.print(st, "%13s %9s ", cells[0], cells[1])
		s.print(yellow, "%s", spreadBar(trial.Overhead, topOverhead, barWidth))
		s.print(st, " %11s ", cells[2])
		s.print(cyan, "%s", spreadBar(trial.CPU, topCPU, barWidth))
		s.line(st, " %10s", cells[3])
	}
	s.line(faint, "  Medians; ± is half the range of the repeats, and ░ reaches to the worst.")
	s.newline()
	s.facts(tuningFacts(tuning))
	paste, text := recommendation(tuning)
	s.newline()
	if paste != "" {
		s.print(bold, labelFormat, "Use")
		s.line(green, "%s", paste)
		s.facts([]fact{{"", text}})
	} else {
		s.paragraph(bold, "", text)
	}
	s.remarks(nil, tuning.Notes)
	return s.writeTo(w)
}

func byOverhead(t *report.Tuning) []report.Trial {
	return slices.SortedStableFunc(slices.Values(t.Trials), func(a, b report.Trial) int {
		return cmp.Or(cmp.Compare(a.Failure, b.Failure), cmp.Compare(a.PeakRSS.Median, b.PeakRSS.Median))
	})
}

func spreadBar(s report.Spread, top float64, width int) string {
	text := bar(s.Median/top, width)
	cells := utf8.RuneCountInString(text)
	text += strings.Repeat("░", max(0, utf8.RuneCountInString(bar(s.Max/top, width))-cells))
	return fmt.Sprintf("%-*s", width, text)
}
