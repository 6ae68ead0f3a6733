package pool

import (
	"context"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
)

// runProcess runs a step that has a process of its own.
func (w *workspace) runProcess(ctx context.Context, r *run.Run, planned *plan.Plan, started run.Started) (run.Result, error) {
	r.Enter(w.Box)
	outcome, err := w.execute(ctx, r, planned, started)
	if err != nil {
		return r.Fail(ctx, err)
	}
	return r.Report(ctx, outcome)
}

// execute returns once the program has ended, and its output has been passed on.
func (w *workspace) execute(ctx context.Context, r *run.Run, planned *plan.Plan, started run.Started) (sandbox.Outcome, error) {
	defer w.removeScripts(planned)
	process, err := r.Launch(ctx)
	if err != nil {
		return sandbox.Outcome{}, err
	}
	w.pauses.after(process, planned.Program.Limits.Timeout)
	started.Tell(r)
	outcome := r.Wait(ctx)
	w.pauses.after(process, 0)
	r.Drain(ctx, outcome)
	w.retire(process)
	return outcome, nil
}

// runInBackground has the session's turn until the program has started. The step may end during another,
// and then leaves it to that one to report on what they share.
func (s *Session) runInBackground(ctx context.Context, r *run.Run, planned *plan.Plan, started run.Started) (run.Result, error) {
	w := s.box
	w.background.Add(1)
	defer w.background.Done()
	ctx, cancel := until(ctx, w.life)
	defer cancel()
	w.current.Store(r.Record.StandIn(&w.traffic))
	own := run.Box{Box: w.Box.Box, Sources: w.Sources, Ports: w.Ports}
	r.Enter(own)
	outcome, err := w.execute(ctx, r, planned, started)
	if err != nil {
		return r.Fail(ctx, err)
	}
	select {
	case s.turn <- struct{}{}:
		defer s.beginTurn()()
		s.recordBetweenSteps()
		s.reportBetweenSteps(&r.Result)
		own.Collector, own.Changes = w.Collector, w.Changes
		r.Enter(own)
	default:
	}
	return r.Report(ctx, outcome)
}

func (w *workspace) removeScripts(planned *plan.Plan) {
	for _, name := range planned.Scripts {
		w.Files().Remove(name)
	}
}
