package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// An interpreter is a jailed Python that serves the supervisor: a template or a session.
type interpreter struct {
	cell    *cell
	channel *pyhost.Channel
	pauseAt time.Time // see pauseAfter
}

// startInterpreter runs the plan's program, with no deadline, and waits until it is ready.
// What it prints until then is dropped, unless it explains a failure.
func (s *supervisor) startInterpreter(ctx context.Context, plan *plan) (*interpreter, error) {
	walls := *plan.walls
	walls.Pauses = true
	sources := s.sources.identify()
	c, err := s.newCell(ctx, &walls, s.backend.Prepare, true)
	if err != nil {
		return nil, err
	}
	c.sources = sources
	plan.program.Limits.Timeout, plan.program.Limits.CPUTime = 0, 0
	if err := c.Launch(ctx, &plan.program); err != nil {
		c.close()
		return nil, err
	}
	_ = c.pipes.Stdin.Close()
	stdout, stderr := stdio.CopyOutput(c.pipes.Stdout, nil, 0), stdio.CopyOutput(c.pipes.Stderr, nil, 64<<10)
	channel, err := pyhost.AwaitReady(ctx, c.pipes.Channel)
	_, _, _ = stdout.Finish(nil)
	complaint, _, _ := stderr.Finish(nil)
	if err == nil {
		return &interpreter{cell: c, channel: channel}, nil
	}
	defer c.close()
	if preload, ok := errors.AsType[pyhost.PreloadError](err); ok {
		return nil, preloadFailure(preload)
	}
	if !errors.Is(err, pyhost.ErrGone) {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { c.Kill(sandbox.Canceled) })()
	switch outcome := c.Wait(); {
	case outcome.Err != nil:
		return nil, outcome.Err
	case outcome.End == sandbox.OutOfMemory:
		return nil, sandbox.ErrOutOfMemory
	case outcome.Status.Signaled():
		return nil, fmt.Errorf("%w as it started, on a signal (%v)", err, outcome.Status.Signal())
	}
	said := cmp.Or(lastLine(string(complaint.Head)), "it said nothing")
	return nil, fmt.Errorf("%w as it started (Python 3.9 or later is needed): %.500s", err, said)
}

func preloadFailure(err pyhost.PreloadError) error {
	return invalid("%w; install it for this Python, or choose another with --python", err)
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
