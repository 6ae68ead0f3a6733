package run

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// These take the place of Start for a session's step, which has been admitted to a box that outlasts it.

// Job is the run's, with the Spec's share merged in.
func (r *Run) Job() *plan.Job { return &r.plan.Job }

// Enter says which box the step is in, and what of it the step is to report on.
func (r *Run) Enter(box Box) {
	r.box = box
	r.notePorts()
}

// Launch starts the step's own process. The caller closes that.
func (r *Run) Launch(ctx context.Context) (_ sandbox.Process, err error) {
	stdin, err := r.copyStdin(r.plan.Job.Reader())
	if err != nil {
		return nil, err
	}
	defer r.plan.Program.Stdin.Close() // it may be nil
	if r.process, err = r.box.Start(ctx, &r.plan.Program); err != nil {
		return nil, err
	}
	r.Result.Usage.SetupMS = milliseconds(time.Since(r.begun))
	if err := r.streams.start(r.process.Streams(), stdin); err != nil {
		r.process.Close()
		return nil, fmt.Errorf("the program was killed as it started: %w", err)
	}
	return r.process, nil
}

// Adopt takes a step that runs in the session's interpreter, and has the job's stdin already.
func (r *Run) Adopt(process sandbox.Process) {
	r.process = process
	r.Result.Usage.SetupMS = milliseconds(time.Since(r.begun))
	job, pipes := &r.plan.Job, process.Streams()
	r.streams.seen[0] = stdio.Transcript{Head: job.Stdin, Length: int64(len(job.Stdin))}
	for i, sink := range r.streams.sinks {
		if sink != nil {
			r.streams.sinks[i] = &untilFailure{sink}
		}
	}
	r.streams.copyOutputs([2]*os.File{pipes.Stdout, pipes.Stderr})
}

// untilFailure keeps a reader that has gone from closing the stream of all later steps.
type untilFailure struct{ io.Writer }

func (u *untilFailure) Write(chunk []byte) (int, error) {
	if _, err := u.Writer.Write(chunk); err != nil {
		u.Writer = io.Discard
	}
	return len(chunk), nil
}

// ReportFiles is Report for a step that runs nothing.
func (r *Run) ReportFiles(ctx context.Context) (Result, error) {
	err := r.collect(ctx)
	if len(r.plan.Inputs) > 0 {
		r.collectChanges()
	}
	r.Result.Usage.SetupMS = milliseconds(time.Since(r.begun))
	if err != nil {
		return r.Fail(ctx, err)
	}
	r.Result.Status = StatusExited
	return r.end(nil)
}
