package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// An interpreter is a jailed Python that serves the supervisor: a template or a session.
type interpreter struct {
	process sandbox.Process
	channel *pyhost.Channel
}

// start runs a program with no deadline, and waits until it is ready.
func (i *interpreter) start(ctx context.Context, box sandbox.Box, program *sandbox.Program) (err error) {
	program.Limits.Timeout, program.Limits.CPUTime = 0, 0
	if i.process, err = box.Start(ctx, program); err != nil {
		return err
	}
	if err = i.awaitReady(ctx); err != nil {
		i.process.Close()
	}
	return err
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
