package run

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/text/decode"
)

// streams are a run's stdin, stdout and stderr in flight.
type streams struct {
	input           *stdio.Input
	outputs         [2]*stdio.Output
	sinks           [2]io.Writer
	captured        [2]bool
	isFinished      bool
	failure         error // of the caller's reader or writers
	abandoned       bool  // a stalled reader did not get everything
	maxOutput       int64
	restoreTerminal func()
	seen            [3]stdio.Transcript
}

// direct decides where the output goes. A Spec's writer takes the place of capturing, and a job's gets a copy.
func (s *streams) direct(spec *plan.Spec, job *plan.Job) {
	s.maxOutput = job.Limits.MaxOutput
	for i, sink := range [...]io.Writer{spec.Stdout, spec.Stderr} {
		s.sinks[i], s.captured[i] = sink, sink == nil && (job.Live[i] == nil || !job.IsAttached)
		if sink == nil {
			s.sinks[i] = job.Live[i]
		}
	}
}

func (s *streams) start(pipes *stdio.Pipes, stdin io.Reader) (err error) {
	in, out := pipes.Stdin, pipes.Stdout
	atEnd := func() { _ = in.Close() }
	if terminal := pipes.Terminal; terminal != nil {
		if s.restoreTerminal, err = stdio.Mirror(stdin.(*os.File), terminal); err != nil {
			return fmt.Errorf("cannot set up the terminal: %w", err)
		}
		in, out, atEnd = terminal, terminal, func() {}
	}
	if stdin == nil {
		atEnd()
	} else if s.input, err = stdio.CopyInput(in, stdin, audit.HeadSize, atEnd); err != nil {
		if s.restoreTerminal != nil {
			s.restoreTerminal()
		}
		return fmt.Errorf("cannot read stdin: %w", err)
	}
	s.copyOutputs([2]*os.File{out, pipes.Stderr})
	return nil
}

func (s *streams) copyOutputs(sources [2]*os.File) {
	for i, source := range sources {
		keep := int64(audit.HeadSize)
		if s.captured[i] {
			keep = max(keep, s.maxOutput)
		}
		if source != nil {
			s.outputs[i] = stdio.CopyOutput(source, s.sinks[i], keep)
		}
	}
}

// finish completes the streams and puts them in the result. The error is that of the
// caller's reader or writers.
func (s *streams) finish(result *Result, impatient <-chan struct{}) (err error) {
	if s.input != nil {
		if s.seen[0], err = s.input.Finish(); err != nil {
			err = fmt.Errorf("cannot read stdin: %w", err)
		}
	}
	for i, output := range [...]*Output{&result.Stdout, &result.Stderr} {
		if s.outputs[i] == nil {
			continue
		}
		transcript, lost, failure := s.outputs[i].Finish(impatient)
		s.seen[1+i], output.Truncated = transcript, lost
		s.abandoned = s.abandoned || lost && failure == nil
		// A reader that has had enough, such as head, is no failure.
		if failure != nil && !errors.Is(failure, syscall.EPIPE) && !errors.Is(failure, io.ErrClosedPipe) {
			err = fmt.Errorf("cannot write the program's %s: %w", [...]string{"stdout", "stderr"}[i], failure)
		}
		if s.captured[i] {
			*output = capture(transcript, s.maxOutput)
			output.Truncated = output.Truncated || lost
		}
	}
	if s.restoreTerminal != nil {
		s.restoreTerminal()
	}
	return err
}

func capture(transcript stdio.Transcript, limit int64) Output {
	kept, isCut := transcript.Head, transcript.Length > limit
	if isCut {
		kept = decode.WithoutCutRune(kept[:limit])
	}
	return Output{unsafe.String(unsafe.SliceData(kept), len(kept)), isCut} // nothing writes to it any more
}

// isCut reports whether a stream has lost its end to the limit on what is captured.
func (s *streams) isCut(i int) bool { return s.captured[i] && s.seen[1+i].Length > s.maxOutput }

// complaint returns both ends of stderr, and the end of stdout, where test runners report.
func (s *streams) complaint() string {
	const part = 16 << 10
	var said []byte
	for i, seen := range s.seen[1:] {
		if s.outputs[i] == nil {
			continue
		}
		isErrors := i == 1 || s.outputs[1] == nil
		if isErrors && seen.Length > stdio.TailSize {
			said = append(append(said, seen.Head[:min(len(seen.Head), part)]...), '\n')
		}
		if tail := s.outputs[i].Tail(); len(tail) > 0 {
			said = append(append(said, tail...), '\n')
		}
	}
	return string(said)
}
