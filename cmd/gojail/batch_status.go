package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/front/batch"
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
	begun           time.Time
	warned          []string
}

func newBatchStatus() *batchStatus {
	s := &batchStatus{onTerminal: isTerminal(2) && !isTerminal(0), begun: time.Now()}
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

func (s *batchStatus) answered(answer *batch.Answer, read int64) {
	const maxWarnings = 5
	s.done, s.read = s.done+1, max(s.read, read)
	if answer.Status != jail.StatusExited || answer.ExitCode != 0 {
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

func (s *batchStatus) finish(complete bool) {
	if complete {
		s.read = s.inputSize
	}
	if s.onTerminal && s.done > 0 {
		s.line.Clear()
		s.draw()
		fmt.Fprintln(os.Stderr)
	}
}
