// Package run takes one process from its plan to its verdict, whether it is a run on its own, a
// pool's job or a session's step.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/phase"
	"github.com/gojail/gojail/internal/sandbox/publish"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A Run is one job on its way to a Result.
type Run struct {
	Result Result
	Record *oversight.Record

	supervisor      *Supervisor
	planner         *plan.Planner
	plan            *plan.Plan
	begun           time.Time
	mayBeBuiltAhead bool
	box             Box
	process         sandbox.Process
	streams         streams
	askedToEnd      atomic.Int64 // when the caller last sent a signal that means so, as time since begun
}

// A Box is a back end's, with what the supervisor keeps for as long as it lasts.
type Box struct {
	sandbox.Box
	Proxy   *egress.Proxy  // nil without a network
	Sources plan.Sources   // if it outlasts a run: those that it was built from
	Ports   *publish.Ports // nil if none is published
	// Collector is nil for a step that is to leave /tmp/out and the changes to another.
	Collector *harvest.Collector
	Changes   map[string]harvest.ChangeList // a session's, as the last step left them; by volume
}

// CloseProxy ends the box's connections, after which the proxy's list of them is whole.
func (b *Box) CloseProxy() {
	if b.Proxy != nil {
		b.Proxy.Close()
	}
}

// NewRun is for a job whose planning began at begun.
func (s *Supervisor) NewRun(plan *plan.Plan, begun time.Time) *Run {
	r := &Run{Result: newResult(), supervisor: s, planner: s.Planner, plan: plan, begun: begun}
	r.mayBeBuiltAhead, r.Result.RanProduct = s.Planner.Shared != nil, plan.RunsProduct
	r.Record = s.Overseer.NewRecord(r.Result.RunID, plan)
	r.streams.direct(&s.Planner.Spec, &plan.Job)
	return r
}

// A BoxSource builds a box, or hands out one that was built ahead.
type BoxSource func(context.Context) (sandbox.Box, error)

// NewBox is the source of a run that starts cold.
func (r *Run) NewBox(ctx context.Context) (sandbox.Box, error) {
	return r.planner.Isolation.Create(ctx, r.plan.Box)
}

// Start takes the run as far as a running program in a box of its own. If it fails, the run is
// over and recorded. Otherwise the caller calls Finish, and then CloseBox.
func (r *Run) Start(ctx context.Context, stdin io.Reader, next BoxSource) error {
	err := r.Record.Admit(ctx)
	if err == nil && r.plan.Box.Terminal > 0 {
		if r.plan.Program.Terminal, err = stdio.LookOf(stdin.(*os.File)); err != nil {
			err = fmt.Errorf("cannot set up the terminal: %w", err)
		}
	}
	if err == nil {
		stdin, err = r.copyStdin(stdin)
		defer r.plan.Program.Stdin.Close() // it may be nil
	}
	if err == nil {
		r.box.Ports, err = r.supervisor.Publish()
	}
	if err == nil {
		err = r.launch(ctx, next)
	}
	if err == nil {
		err = r.connect(stdin)
	}
	if err != nil {
		r.box.CloseProxy()
		r.CloseBox()
		_, err = r.Fail(ctx, err)
		return err
	}
	phase.End(ctx, "build the jail")
	return nil
}

// copyStdin returns what is left to stream.
func (r *Run) copyStdin(stdin io.Reader) (_ io.Reader, err error) {
	program := &r.plan.Program
	if program.Stdin, r.streams.seen[0], err = stdio.CopyToFile(stdin, audit.HeadSize); err != nil {
		return nil, fmt.Errorf("cannot read stdin: %w", err)
	} else if program.Stdin != nil {
		return nil, nil
	}
	return stdin, nil
}

func (r *Run) launch(ctx context.Context, next BoxSource) (err error) {
	const attempts = 2 // a box that was built ahead may have died while it waited
	for attempt := 1; ; attempt++ {
		if r.box.Box, err = next(ctx); err != nil {
			r.box.Box = nil
			return err
		}
		if err := r.Record.Begin(); err != nil { // while init is at work
			return err
		}
		r.process, err = r.box.Start(ctx, &r.plan.Program)
		if !errors.Is(err, sandbox.ErrLost) || !r.mayBeBuiltAhead || attempt == attempts {
			r.Result.Usage.SetupMS = milliseconds(time.Since(r.begun))
			return err
		}
		r.box.Close()
		next = r.NewBox
	}
}

// connect serves a started process's streams and network.
func (r *Run) connect(stdin io.Reader) (err error) {
	r.box.Collector = &harvest.Collector{}
	r.box.Ports.Serve(r.box)
	r.notePorts()
	r.box.Proxy, err = r.supervisor.Overseer.Serve(r.box, func() *oversight.Record { return r.Record })
	if err == nil {
		err = r.streams.start(r.process.Streams(), stdin)
	}
	if err != nil {
		return fmt.Errorf("the program was killed as it started: %w", err)
	}
	return nil
}

func (r *Run) notePorts() {
	if r.box.Ports != nil {
		r.Result.Ports = maps.Clone(r.box.Ports.OnHost)
	}
}

// Signal signals the program.
func (r *Run) Signal(signal syscall.Signal) error {
	switch signal {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGKILL:
		r.askedToEnd.Store(int64(time.Since(r.begun)))
	}
	return r.process.Signal(signal)
}

// Wait waits for the process, which ctx can end.
func (r *Run) Wait(ctx context.Context) sandbox.Outcome {
	defer phase.End(ctx, "run the program")
	defer context.AfterFunc(ctx, func() { r.process.Kill(sandbox.Canceled) })()
	return r.process.Wait()
}

// Finish is Wait and Report for a process that its box ends with.
func (r *Run) Finish(ctx context.Context) (Result, error) {
	outcome := r.Wait(ctx)
	r.box.CloseProxy()
	r.box.Ports.Close()
	return r.Report(ctx, outcome)
}

// CloseBox removes the box that Start took, if there is one.
func (r *Run) CloseBox() {
	r.box.Ports.Close()
	if r.box.Box != nil {
		r.box.Close()
		r.box.Box = nil
	}
}

// Drain passes on the rest of an ended process's output. Report does so too, if it has not been done.
func (r *Run) Drain(ctx context.Context, outcome sandbox.Outcome) {
	impatient := ctx.Done()
	if outcome.End != sandbox.Finished || r.endedOnRequest() {
		closed := make(chan struct{})
		close(closed)
		impatient = closed
	}
	if !r.streams.isFinished {
		r.streams.failure, r.streams.isFinished = r.streams.finish(&r.Result, impatient), true
	}
}

// Report puts together and records the Result of a process that has ended.
func (r *Run) Report(ctx context.Context, outcome sandbox.Outcome) (Result, error) {
	r.Drain(ctx, outcome)
	undelivered := errors.Join(r.streams.failure, r.collect(ctx))
	r.collectChanges()
	r.collectConnections()
	err := r.judge(ctx, outcome)
	if r.streams.abandoned && r.Result.Status == StatusExited {
		cause := errors.New("the end of the output was dropped, since its reader had stalled")
		undelivered = fault.CanceledError{Err: context.Canceled, Cause: cause}
		if ctx.Err() != nil {
			undelivered = fault.Canceled(ctx)
		}
	}
	if err == nil && undelivered != nil {
		err = undelivered
		r.Result.Fail(err)
	}
	r.addHints(outcome, err)
	return r.end(err)
}

// endedOnRequest tells a program that has obeyed a signal from one that went on after it.
func (r *Run) endedOnRequest() bool {
	const timeToObey = 10 * time.Second
	asked := time.Duration(r.askedToEnd.Load())
	return asked != 0 && time.Since(r.begun)-asked < timeToObey
}

// end writes the last audit record.
func (r *Run) end(err error) (Result, error) {
	result := &r.Result
	r.planner.OldVolumes(r.box.Sources, result.Warn)
	var unrecorded error
	if r.Record.IsKept() {
		unrecorded = r.Record.End(result.endRecord(r.streams.seen))
	}
	if lapse := r.Record.Lapse; lapse != nil {
		result.Warn("this run is not audited: %v; choose a log with --audit FILE, or --audit off", lapse)
	}
	switch {
	case unrecorded != nil && err == nil:
		err = fmt.Errorf("the program ran (%s, exit code %d), but its end is not recorded: %w",
			result.Status, result.ExitCode, unrecorded)
		result.Fail(err)
	case unrecorded != nil && result.Status == StatusDenied: // whose own error is the one returned
		result.Warn("this denial is not recorded: %v", unrecorded)
	}
	if err != nil {
		return *result, &endedError{err, *result}
	}
	return *result, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
