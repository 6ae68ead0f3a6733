package bench

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/units"
)

// Text is the report for a person.
func (r Report) Text() string {
	var text strings.Builder
	text.WriteString(printable.Line(r.Host.String()) + "\n")
	for _, t := range []table{r.startupTable(), r.histogram(), r.phaseTable(), r.throughputTable(), r.memoryTable(),
		r.warmTable(), r.keptWarmTable(), comparisonTable("Sessions", r.Sessions), comparisonTable("Judging", r.Judging),
		r.scalingTable(), r.wallTable(), r.skippedTable()} {
		if len(t.rows) == 0 {
			continue
		}
		text.WriteString("\n" + printable.Line(t.title) + "\n")
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, row := range t.rows {
			for _, cell := range row {
				fmt.Fprint(columns, "\t", printable.Line(cell))
			}
			fmt.Fprintln(columns)
		}
		columns.Flush()
	}
	return text.String()
}

func (h Host) String() string {
	user := "an ordinary user"
	if h.Root {
		user = "root"
	}
	return fmt.Sprintf("%s, CPUs: %d, Linux %s, as %s", h.Processor, h.CPUs, h.Kernel, user)
}

type table struct {
	title  string
	header []string // shown if there is a row
	rows   [][]string
}

func (t *table) add(cells ...string) {
	if t.rows == nil && t.header != nil {
		t.rows = append(t.rows, t.header)
	}
	t.rows = append(t.rows, cells)
}

func number(x float64) string { return fmt.Sprintf("%7.2f", x) }

// bar draws part of whole, in eighths of a character.
func bar(part, whole float64) string {
	const width = 32
	if part <= 0 {
		return ""
	}
	eighths := max(1, int(min(part/whole, 1)*width*8))
	return strings.Repeat("█", eighths/8) + [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

func (r Report) startupTable() table {
	spacing := "back to back"
	if r.GapMS > 0 {
		spacing = fmt.Sprintf("%g ms apart", r.GapMS)
	}
	t := table{
		title:  fmt.Sprintf("Start-up of %.60s: whole process, %s, in ms", strings.Join(r.Command, " "), spacing),
		header: []string{"", "    p50", "    p95", "    p99", " runs", "gojail / this"},
	}
	for _, l := range r.Startup {
		t.add(l.Name, number(l.P50), number(l.P95), number(l.P99), fmt.Sprintf("%5d", l.Runs), number(l.GojailRatio))
	}
	return t
}

// histogram spreads gojail's runs up to the 95th percentile over equal bins, with one more for the tail.
func (r Report) histogram() table {
	const bins = 10
	t := table{title: "gojail's runs, by ms"}
	i := slices.IndexFunc(r.Startup, func(l Latency) bool { return l.Name == Gojail })
	if i < 0 || r.Startup[i].Runs < bins {
		return t
	}
	times := r.Startup[i].Times
	fastest := slices.Min(times.SamplesMS)
	step := max((times.P95-fastest)/bins, 0.01)
	var counts [bins + 1]int
	for _, sample := range times.SamplesMS {
		counts[min(int((sample-fastest)/step), bins)]++
	}
	for bin, count := range counts {
		label := number(fastest + float64(bin)*step)
		if bin == bins {
			label += "+"
		}
		t.add(label, fmt.Sprintf("%5d", count), bar(float64(count), float64(slices.Max(counts[:]))))
	}
	return t
}

func (r Report) phaseTable() table {
	t := table{title: "Where gojail's time goes: medians, in ms"}
	var total float64
	for _, p := range r.Phases {
		total += p.MS
	}
	for _, p := range r.Phases {
		t.add(p.Name, number(p.MS), bar(p.MS, total))
	}
	if r.Phases != nil {
		t.add("whole process", number(total))
	}
	return t
}

func (r Report) throughputTable() table {
	t := table{title: fmt.Sprintf("Throughput, %d at a time", r.Concurrency),
		header: []string{"", "runs per second", "processor ms per run"}}
	for _, rate := range r.Throughput {
		t.add(rate.Name, fmt.Sprintf("%15.1f", rate.RunsPerSecond), fmt.Sprintf("%20.2f", rate.CPUMS))
	}
	return t
}

func (r Report) memoryTable() table {
	t := table{title: "Memory of the sandbox's own processes together",
		header: []string{"", "processes", "peak resident", "shared pages split"}}
	for _, m := range r.Memory {
		t.add(m.Name, fmt.Sprintf("%9d", m.Processes), fmt.Sprintf("%13s", units.FormatSize(m.PeakBytes)),
			fmt.Sprintf("%18s", units.FormatSize(m.ProportionalBytes)))
	}
	return t
}

func (r Report) warmTable() table {
	t := table{
		title:  "A pool's jobs, one at a time, with every wall and the audit log, in ms",
		header: []string{"", "    p50", "    p95", "   mean", " runs", "this / no jail"},
	}
	row := func(name string, times Times, last string) {
		t.add(name, number(times.P50), number(times.P95), number(times.Mean), fmt.Sprintf("%5d", times.Runs), last)
	}
	for _, w := range r.Warm {
		row(w.Name+": no jail", w.Bare, w.Interpreter)
		row("  with a jail ready", w.Ready, fmt.Sprintf("%7.3f (p50)", w.ReadyRatio))
		row("  back to back", w.BackToBack, fmt.Sprintf("%7.3f (mean)", w.BackToBackRatio))
	}
	return t
}

func (r Report) keptWarmTable() table {
	t := table{
		title:  "python -c '" + plainCode + "': whole process, in ms",
		header: []string{"", "    p50", "    p95", " runs", "this / no jail"},
	}
	row := func(name string, times Times, last string) {
		t.add(name, number(times.P50), number(times.P95), fmt.Sprintf("%5d", times.Runs), last)
	}
	if k := r.KeptWarm; k != nil {
		row(Bare, k.Bare, k.Interpreter)
		row(Gojail, k.Cold, number(k.ColdRatio))
		row(Gojail+" --keep-warm", k.Warm, number(k.WarmRatio))
	}
	return t
}

func comparisonTable(title string, comparisons []Comparison) table {
	t := table{title: title + ", in ms", header: []string{"", "    p50", "    p95", " runs", "  times", "", "    p50"}}
	for _, c := range comparisons {
		t.add(c.Name, number(c.P50), number(c.P95), fmt.Sprintf("%5d", c.Runs), number(c.Ratio), c.Against, number(c.Other.P50))
	}
	return t
}

func (r Report) scalingTable() table {
	t := table{title: "gojail batch with " + plainCode, header: []string{"processors", "jobs per second", "this / one"}}
	for _, s := range r.Scaling {
		t.add(fmt.Sprintf("%10d", s.Processors), fmt.Sprintf("%15.1f", s.JobsPerSecond), number(s.Gain))
	}
	return t
}

func (r Report) wallTable() table {
	t := table{title: "What each enforces"}
	for _, l := range r.Startup {
		if l.Name != Bare {
			t.add(l.Name, l.Enforces)
		}
	}
	return t
}

func (r Report) skippedTable() table {
	t := table{title: "Not measured"}
	for _, s := range r.Skipped {
		t.add(s.Name, s.Reason)
	}
	return t
}
