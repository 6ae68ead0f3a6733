package judge

import (
	"context"
	"time"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox/phase"
)

// StartAlone starts a Spec's own job, with a Supervisor that serves nothing else. finish leaves nothing
// of it. There is no Run if the job has several, or has ended with its compiler.
func StartAlone(ctx context.Context, spec plan.Spec) (_ *run.Run, finish func() (run.Result, error), err error) {
	begun, job := time.Now(), spec.OwnJob()
	s, err := run.NewSupervisor(ctx, spec, "run")
	if err != nil {
		_, err = Refuse(&job, err)
		return nil, nil, err
	}
	phase.End(ctx, "check the spec")
	j := New(s)
	if job.IsJudged() {
		return nil, func() (run.Result, error) {
			defer j.Close()
			return j.Do(ctx, job, s.RunCold, nil)
		}, nil
	}
	var r *run.Run
	prepared, err := j.prepare(ctx, &job)
	if prepared.compile != nil {
		begun = time.Now()
	}
	if err == nil && !prepared.isOver() {
		r, err = s.StartAlone(ctx, job, begun)
	}
	if r == nil {
		j.Close()
		result, err := prepared.end(&job, err)
		return nil, func() (run.Result, error) { return result, nil }, err
	}
	return r, func() (run.Result, error) {
		defer phase.End(ctx, "clean up")
		defer j.Close()
		defer r.CloseBox()
		return prepared.add(r.Finish(ctx))
	}, nil
}
