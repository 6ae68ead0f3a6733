package run

import (
	"context"
	"time"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/phase"
)

// A Warmer finds a run a box that another process has built, or else takes a cold one.
type Warmer func(planner *plan.Planner, planned *plan.Plan, cold BoxSource) BoxSource

type warmerKey struct{}

// WithWarmer returns a context under which StartAlone asks the Warmer.
func WithWarmer(ctx context.Context, w Warmer) context.Context {
	return context.WithValue(ctx, warmerKey{}, w)
}

// StartAlone starts the only job of a Supervisor, whose planning began at begun.
func (s *Supervisor) StartAlone(ctx context.Context, job plan.Job, begun time.Time) (*Run, error) {
	spec := &s.Planner.Spec
	warmer, isKeptWarm := ctx.Value(warmerKey{}).(Warmer)
	if spec.Policy == "" && !isKeptWarm { // a box that a policy may refuse can wait for it
		defer s.Planner.Isolation.Anticipate(ctx, &s.Planner.Common)()
	}
	planned, err := s.Planner.Plan(job)
	if err != nil {
		return nil, err
	}
	phase.End(ctx, "plan")
	r := s.NewRun(planned, begun)
	source := r.NewBox
	if isKeptWarm {
		source, r.mayBeBuiltAhead = warmer(s.Planner, planned, r.NewBox), true
	}
	if err := r.Start(ctx, spec.Stdin, source); err != nil {
		return nil, err
	}
	return r, nil
}
