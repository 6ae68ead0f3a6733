package pool

import (
	"context"
	"strings"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
)

const outOfMemoryBetweenSteps = "ran out of memory between steps"

// sessionPython is a session's interpreter, from its start to its death.
type sessionPython struct {
	interpreter
	limits  plan.Limits
	unset   []string      // the session's variables that it has not been given yet
	usage   sandbox.Usage // at the end of the last step
	dead    chan struct{}
	outcome sandbox.Outcome // once dead
}

func (w *workspace) startPython(ctx context.Context, step *plan.Plan) error {
	planned, err := w.plan.Interpreter(step)
	if err != nil {
		return err
	}
	python := &sessionPython{limits: step.Job.Limits, dead: make(chan struct{})}
	if err := python.start(ctx, w.Box, &planned.Program); err != nil {
		w.removeScripts(planned) // which it does itself, once it runs
		return err
	}
	go func() {
		defer close(python.dead)
		python.outcome = python.process.Wait()
	}()
	w.python = python
	return nil
}

// runPython runs a step in the interpreter, which the first one starts.
func (s *Session) runPython(ctx context.Context, r *run.Run, planned *plan.Plan, started run.Started) (run.Result, error) {
	w, job := s.box, &planned.Job
	var before sandbox.Usage
	if w.python != nil {
		before = w.python.process.Usage()
	}
	if before.OutOfMemory && w.plan.Box.Lasting { // the kernel has taken one of its processes, which must not count against this step
		s.endPython()
		s.lostPython = outOfMemoryBetweenSteps
	}
	if w.python == nil {
		if err := w.startPython(ctx, planned); err != nil {
			s.endPython()
			return r.Fail(ctx, err)
		}
		before = w.python.process.Usage()
	}
	if s.lostPython != "" {
		r.Result.SessionLost = true
		r.Result.Warn("this step ran in a new interpreter: the session's earlier one %s", s.lostPython)
		s.lostPython = ""
	}
	s.steps++
	maxValue := int(job.Limits.MaxOutput)
	request := pyhost.Step{Number: s.steps, Code: job.Code, Stdin: job.Stdin, Env: w.python.unset, MaxValue: maxValue + 1}
	if w.python.unset = nil; job.Workdir != "" {
		request.Dir = planned.Program.Dir
	}
	if !w.plan.Box.Lasting {
		request.Files = planned.Inputs
	}
	step := w.newStep(planned.Program.Limits, request, before)
	r.Enter(w.Box)
	r.Adopt(step)
	started.Tell(r)
	outcome := r.Wait(ctx)
	value := step.reply.Value
	r.Result.Value = strings.ToValidUTF8(value[:min(len(value), maxValue)], "")
	if len(value) > maxValue {
		r.Result.Warn("the value was cut at --max-output")
	}
	if step.wasFatal {
		gone := "its variables are"
		if !w.plan.Box.Lasting {
			gone = "its variables and files are"
		}
		r.Result.SessionLost = true
		r.Result.Hint("the session's interpreter has ended, and %s gone; the next Python step starts a new one", gone)
		defer s.endPython()
	}
	return r.Report(ctx, outcome)
}

// notePythonsEnd is for an interpreter that has died between its steps.
func (s *Session) notePythonsEnd() {
	python := s.box.python
	if python == nil {
		return
	}
	select {
	case <-python.dead:
	default:
		return
	}
	s.endPython()
	if s.lostPython = "ended between steps"; python.outcome.End == sandbox.OutOfMemory {
		s.lostPython = outOfMemoryBetweenSteps
	}
}

// endPython leaves what the interpreter's earlier steps have started, if the box can outlast it.
func (s *Session) endPython() {
	w := s.box
	switch {
	case !w.plan.Box.Lasting:
		s.closeBox()
	case w.python != nil:
		w.python.kill()
		w.retire(w.python.process)
		w.python = nil
	}
}

// kill returns once the interpreter is dead.
func (p *sessionPython) kill() {
	select {
	case <-p.dead:
	default:
		p.process.Kill(sandbox.Canceled)
		<-p.dead
	}
}
