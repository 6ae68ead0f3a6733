package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/front/batch"
	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/front/statusline"
	"github.com/gojail/gojail/jail"
)

// batchStatus is what a batch shows on stderr: each distinct warning, and on a terminal a
// progress bar. It is also the writer of the results, which may share that terminal.
type batchStatus struct {
	onTerminal      bool
	line            statusline.Line
	inputSize, read int64 // the size is 0 unless the input is a file
	done, failed    int
	verdicts        map[jail.Verdict]int
	begun           time.Time
	warned          []string
}

func newBatchStatus() *batchStatus {
	s := &batchStatus{onTerminal: isTerminal(2) && !isTerminal(0), begun: time.Now(), verdicts: map[jail.Verdict]int{}}
	s.line.Terminal = os.Stderr
	if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
		s.inputSize = info.Size()
	}
	return s
}

func (s *batchStatus) Write(result []byte) (int, error) {
	if s.onTerminal && isTerminal(1) {
		s.line.Clear()
	}
	return os.Stdout.Write(result)
}

func (s *batchStatus) answered(answer *request.Answer, read int64) {
	const maxWarnings = 5
	s.done, s.read = s.done+1, max(s.read, read)
	if answer.Verdict != "" {
		s.verdicts[answer.Verdict]++
	}
	if !answer.Succeeded() {
		s.failed++
	}
	for _, warning := range answer.Warnings {
		if len(s.warned) < maxWarnings && !slices.Contains(s.warned, warning) {
			s.warned = append(s.warned, warning)
			s.line.Clear()
			tell("gojail: warning: " + warning + "\n")
		}
	}
	if s.onTerminal {
		s.draw()
	}
}

func (s *batchStatus) draw() {
	const width = 24
	// Of a pipe the end is unknown, so the bar only shows life.
	bar := strings.Repeat("░", s.done%width) + "█" + strings.Repeat("░", width-1-s.done%width)
	if s.inputSize > 0 {
		share := min(float64(s.read)/float64(s.inputSize), 1)
		filled := int(share * width)
		bar = strings.Repeat("█", filled) + strings.Repeat("░", width-filled) + fmt.Sprintf(" %3.0f%%", 100*share)
	}
	rate := float64(s.done) / time.Since(s.begun).Seconds()
	s.line.Show("", "%s  %d jobs, %d failed, %.0f/s", bar, s.done, s.failed, rate)
}

func (s *batchStatus) finish(complete bool, earlier *batch.Earlier) {
	if complete {
		s.read = s.inputSize
	}
	if s.onTerminal && s.done > 0 {
		s.line.Clear()
		s.draw()
		fmt.Fprintln(os.Stderr)
	}
	var counts []string
	mostFirst := func(a, b jail.Verdict) int { return cmp.Or(s.verdicts[b]-s.verdicts[a], cmp.Compare(a, b)) }
	for _, verdict := range slices.SortedFunc(maps.Keys(s.verdicts), mostFirst) {
		counts = append(counts, fmt.Sprintf("%d %s", s.verdicts[verdict], verdict))
	}
	if earlier != nil {
		counts = append(counts, fmt.Sprintf("%d answered earlier", earlier.Skipped))
	}
	if counts != nil && isTerminal(2) {
		fmt.Fprintln(os.Stderr, strings.Join(counts, ", "))
	}
}
