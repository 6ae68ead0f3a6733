package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// An interpreter is a jailed Python that serves the supervisor: a template or a session.
type interpreter struct {
	box     run.Box
	process sandbox.Process
	channel *pyhost.Channel
}

// startInterpreter runs the plan's program, with no deadline, and waits until it is ready.
func startInterpreter(ctx context.Context, planner *plan.Planner, planned *plan.Plan) (_ interpreter, err error) {
	box := *planned.Box
	box.Pauses, box.Channel = true, true
	planned.Program.Limits.Timeout, planned.Program.Limits.CPUTime = 0, 0
	i := interpreter{box: run.Box{Sources: planner.Sources()}}
	if i.box.Box, err = planner.Isolation.Create(ctx, &box); err != nil {
		return i, err
	}
	i.process, err = i.box.Start(ctx, &planned.Program)
	if err == nil {
		err = i.awaitReady(ctx)
	}
	if err != nil {
		i.box.Close()
	}
	return i, err
}

// awaitReady drops what the interpreter prints until then, unless it explains a failure.
func (i *interpreter) awaitReady(ctx context.Context) (err error) {
	pipes := i.process.Streams()
	_ = pipes.Stdin.Close()
	stdout, stderr := stdio.CopyOutput(pipes.Stdout, nil, 0), stdio.CopyOutput(pipes.Stderr, nil, 64<<10)
	i.channel, err = pyhost.AwaitReady(ctx, pipes.Channel)
	_, _, _ = stdout.Finish(nil)
	complaint, _, _ := stderr.Finish(nil)
	if preload, ok := errors.AsType[pyhost.PreloadError](err); ok {
		return preloadFailure(preload)
	}
	if !errors.Is(err, pyhost.ErrGone) {
		return err
	}
	defer context.AfterFunc(ctx, func() { i.process.Kill(sandbox.Canceled) })()
	outcome := i.process.Wait()
	switch {
	case outcome.Err != nil:
		return outcome.Err
	case outcome.End == sandbox.OutOfMemory:
		return sandbox.ErrOutOfMemory
	case outcome.Status.Signaled():
		return fmt.Errorf("%w as it started, on a signal (%v)", err, outcome.Status.Signal())
	}
	said := cmp.Or(lastLine(string(complaint.Head)), "it said nothing")
	return fmt.Errorf("%w as it started (Python 3.9 or later is needed): %.500s", err, said)
}

func preloadFailure(err pyhost.PreloadError) error {
	return fault.Invalid("%w; install it for this Python, or choose another with --python", err)
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
