// Package statusline shows progress on one line of a terminal, redrawn in place.
package statusline

import (
	"fmt"
	"io"
	"time"
)

const (
	erase    = "\r\x1b[K"
	interval = 200 * time.Millisecond
)

// A Line is not safe for concurrent use.
type Line struct {
	Terminal io.Writer
	step     string
	drawn    time.Time // zero while the line is blank
}

// Show draws at once if the line is blank or step is a new one, and otherwise a few times a second.
func (l *Line) Show(step, format string, args ...any) {
	if step != l.step || time.Since(l.drawn) >= interval {
		l.step, l.drawn = step, time.Now()
		fmt.Fprintf(l.Terminal, erase+format, args...)
	}
}

// Clear leaves the line blank, for other output.
func (l *Line) Clear() {
	if !l.drawn.IsZero() {
		l.drawn = time.Time{}
		fmt.Fprint(l.Terminal, erase)
	}
}
