package statusline

import (
	"strings"
	"testing"
	"time"
)

func TestWhenALineIsDrawn(t *testing.T) {
	var terminal strings.Builder
	line := Line{Terminal: &terminal}
	holdClock := func() { line.drawn = time.Now().Add(time.Hour) }
	line.Clear()
	line.Show("a", "first %d", 1)
	holdClock()
	line.Show("a", "too soon")
	line.Show("b", "new step")
	holdClock()
	line.Clear()
	line.Clear()
	line.Show("b", "after a blank")
	line.drawn = time.Now().Add(-interval)
	line.Show("b", "later")
	if got, want := strings.ReplaceAll(terminal.String(), erase, "|"), "|first 1|new step||after a blank|later"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
