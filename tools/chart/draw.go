package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/front/bench"
	"github.com/gojail/gojail/internal/text/printable"
)

const (
	width, margin     = 840, 20
	barLeft, barWidth = 215, 525
	firstRow, rowStep = 74, 44
	barHeight         = 20

	// The axis is linear, and a bar that would flatten the others is cut at this many times gojail's.
	longestBar = 8
)

// The chart has a background of its own, since a page's theme need not be the system's.
const style = `<style>
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #ffffff; stroke: #d1d9e0 }
.cut { fill: #ffffff }
.title { font-size: 15px; font-weight: 600 }
.note { font-size: 11px; fill: #59636e }
rect.peer { fill: #9aa4af }
rect.ours { fill: #0969da }
text.ours { font-weight: 600 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .card { fill: #0d1117; stroke: #3d444d }
  .cut { fill: #0d1117 }
  .note { fill: #9198a1 }
  rect.peer { fill: #59636e }
  rect.ours { fill: #4493f8 }
}
</style>
`

func draw(report bench.Report) string {
	rows := slices.SortedFunc(slices.Values(report.Startup),
		func(a, b bench.Latency) int { return cmp.Compare(a.P50, b.P50) })
	height := firstRow + len(rows)*rowStep + 4
	title := fmt.Sprintf("Time to run %.40s, whole process (median; shorter is better)", strings.Join(report.Command, " "))
	conditions := report.Host.String()
	if report.GapMS > 0 {
		conditions += fmt.Sprintf(", runs %g ms apart", report.GapMS)
	}

	var svg strings.Builder
	text := func(x float64, y int, class, content string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" class="%s">%s</text>`+"\n", x, y, class, escape(content))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", width, height)
	fmt.Fprintf(&svg, "<title>%s</title>\n%s", escape(title), style)
	fmt.Fprintf(&svg, `<rect x="0.5" y="0.5" width="%d" height="%d" rx="6" class="card"/>`+"\n", width-1, height-1)
	text(margin, 30, "title", title)
	text(margin, 48, "note", conditions)
	end := axisEnd(rows)
	for i, row := range rows {
		y, class := firstRow+i*rowStep-8, "peer"
		if strings.HasPrefix(row.Name, bench.Gojail) {
			class = "ours"
		}
		length := max(1, min(row.P50/end, 1)*barWidth)
		text(margin, y+15, class, row.Name)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" class="%s"/>`+"\n", barLeft, y, length,
			barHeight, class)
		if row.P50 > end {
			fmt.Fprintf(&svg, `<path d="M%d %d h6 l-8 %d h-6 z" class="cut"/>`+"\n", barLeft+barWidth-20, y, barHeight)
		}
		text(barLeft+length+6, y+15, class, fmt.Sprintf("%.1f ms", row.P50))
		if row.Name != bench.Bare {
			text(barLeft, y+barHeight+12, "note", row.Enforces)
		}
	}
	return svg.String() + "</svg>\n"
}

// axisEnd takes rows in ascending order.
func axisEnd(rows []bench.Latency) float64 {
	end := rows[len(rows)-1].P50
	if ours := slices.IndexFunc(rows, func(row bench.Latency) bool { return row.Name == bench.Gojail }); ours >= 0 {
		end = min(end, longestBar*rows[ours].P50)
	}
	return end
}

func escape(text string) string { return html.EscapeString(printable.Line(text)) }
