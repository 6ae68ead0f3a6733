package bench

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestHistogramHoldsEveryRun(t *testing.T) {
	for name, duration := range map[string]func(i int) time.Duration{
		"all alike":    func(int) time.Duration { return time.Millisecond },
		"with outlier": func(i int) time.Duration { return time.Duration(1000+i+i/99*1e6) * time.Microsecond },
	} {
		var durations []time.Duration
		for i := range 100 {
			durations = append(durations, duration(i))
		}
		total := 0
		for _, row := range (Report{Startup: []Latency{{Name: Gojail, Times: summarize(durations)}}}).histogram().rows {
			count, _ := strconv.Atoi(strings.TrimSpace(row[1]))
			total += count
		}
		if total != 100 {
			t.Errorf("%s: the bins hold %d of 100 runs", name, total)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const hostile = "\x1b[2J\r"
	text := Report{Command: []string{hostile}, Startup: []Latency{{Name: Bare}}, Skipped: []Skipped{{"runc", hostile}}}.Text()
	if strings.ContainsAny(text, "\x1b\r") || strings.Count(text, `\x1b[2J`) != 2 {
		t.Errorf("%q", text)
	}
}
