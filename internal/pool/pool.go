// Package pool runs many jobs under one Spec: in boxes that are built ahead, as forks of a warm
// template, or as the steps of a session.
package pool

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/defaults"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
)

// Options are those of jail.PoolOptions.
type Options struct {
	Jobs        int
	Cold        bool
	MaxSessions int
	SessionIdle time.Duration
}

const maxJobs = 1024

// A Pool is what jail.Pool describes.
type Pool struct {
	Options     Options // with the defaults filled in
	supervisor  *run.Supervisor
	judge       *judge.Judge
	planner     *plan.Planner
	slots       chan struct{}
	plain, warm map[*sandbox.Plan]*spares // for each of the planner's shared boxes
	mayFork     bool                      // Python jobs get the preloaded modules: by a fork, or else by importing them
	template    *template                 // nil if every job is cold
	sessions    sessionTable

	life    context.Context // ends with Close
	end     context.CancelCauseFunc
	mutex   sync.Mutex // orders the start of a job against Close
	busy    sync.WaitGroup
	closing sync.Once
}

// New returns a pool. ctx bounds only the start.
func New(ctx context.Context, spec plan.Spec, options Options) (*Pool, error) {
	options.Jobs = cmp.Or(options.Jobs, runtime.NumCPU())
	options.MaxSessions = cmp.Or(options.MaxSessions, defaults.MaxSessions)
	options.SessionIdle = cmp.Or(options.SessionIdle, defaults.SessionIdle)
	if options.Jobs < 1 || options.Jobs > maxJobs || options.MaxSessions < 1 || options.SessionIdle < 0 {
		return nil, fault.Invalid("--jobs must be 1 to %d, and --max-sessions and --session-idle above 0", maxJobs)
	}
	s, err := newSupervisor(ctx, spec, "pool")
	if err != nil {
		return nil, err
	}
	if err := s.Planner.RefuseFixedPorts(); err != nil {
		s.Close()
		return nil, err
	}
	p := newPool(s, options)
	p.mayFork = p.planner.MayFork() && !options.Cold
	if p.mayFork && p.planner.PythonIsTheHosts() {
		p.template = &template{planner: p.planner, boxes: len(p.plain) * p.mostSpares()}
		p.warm = p.sparesOfEachPlan(p.template.newBox)
	}
	if p.mayFork && len(spec.Preload) > 0 {
		if err := p.checkPreload(ctx); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

func newPool(s *run.Supervisor, options Options) *Pool {
	p := &Pool{Options: options, supervisor: s, judge: judge.New(s), planner: s.Planner, slots: make(chan struct{}, options.Jobs)}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.plain = p.sparesOfEachPlan(p.planner.Isolation.Create)
	return p
}

// newSupervisor is for a Spec that will run many jobs.
func newSupervisor(ctx context.Context, spec plan.Spec, frontend string) (*run.Supervisor, error) {
	s, err := run.NewSupervisor(ctx, spec, frontend)
	if err != nil {
		return nil, err
	}
	if err := s.Planner.Share(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// checkPreload makes a misspelt module an error now, and not in each job. Where a template
// cannot tell, it takes a job, with a job's limits, policy and record.
func (p *Pool) checkPreload(ctx context.Context) (err error) {
	isCertain := func(err error) bool {
		return fault.Is[*fault.SpecError](err) || errors.Is(err, fault.ErrNotFound) // a cold start would not cure it
	}
	if p.template != nil {
		err = p.template.check(ctx)
	}
	if p.template == nil || fault.Is[pyhost.PreloadError](err) && len(p.planner.Withheld()) > 0 {
		p.template, p.warm = nil, nil
		var result run.Result
		result, err = p.Run(ctx, plan.Job{Code: "# imports the --preload modules"}, nil)
		result.Left.Close()
		complaint := lastLine(result.Stderr.Text)
		if result.ExitCode != 0 && strings.HasPrefix(complaint, "cannot preload ") {
			err = preloadFailure(pyhost.PreloadError(complaint))
		}
	}
	switch {
	case isCertain(err):
		return err
	case ctx.Err() != nil:
		return fault.Canceled(ctx)
	}
	return nil
}

// Run waits for a free place, and runs the job.
func (p *Pool) Run(ctx context.Context, job plan.Job, started run.Started) (run.Result, error) {
	if !p.enter() {
		return run.Refuse(fault.ErrClosed)
	}
	defer p.busy.Done()
	ctx, cancel := until(ctx, p.life)
	defer cancel()
	if job.Session != "" {
		return p.runStep(ctx, job, started)
	}
	defer p.occupy(ctx)()
	return p.judge.Do(ctx, job, p.runInBox, started)
}

// runInBox is one of a job's runs, which share its place.
func (p *Pool) runInBox(ctx context.Context, job plan.Job, started run.Started) (run.Result, error) {
	begun := time.Now()
	planned, err := p.planner.Plan(job)
	if err != nil {
		return run.Refuse(err)
	}
	r := p.supervisor.NewRun(planned, begun)
	forks := p.template != nil && p.planner.SuitsTemplate(planned, job)
	if forks || p.mayFork && p.template == nil && planned.Job.Language == "python" {
		p.planner.ImportFirst(&planned.Program)
	}
	from, taken := p.sparesFor(planned, forks), false
	if job.Link != nil && from != nil {
		if forks {
			p.template.mayJudge.Store(true)
		}
		from.growForPairs()
	}
	defer func() {
		if taken {
			from.replace(r.CloseBox)
		} else {
			r.CloseBox()
		}
	}()
	err = r.Start(ctx, job.Reader(), func(ctx context.Context) (box sandbox.Box, err error) {
		if from == nil {
			return r.NewBox(ctx)
		}
		box, taken, err = from.take(ctx)
		if err == nil || ctx.Err() != nil {
			return box, err
		}
		if from == p.warm[planned.Box] {
			p.template.explainColdStart(&r.Result, err)
		}
		return r.NewBox(ctx)
	})
	if err != nil {
		return run.Refuse(err)
	}
	started.Tell(r)
	return r.Finish(ctx)
}

// until returns a context that also ends, with ErrClosed, when the life of a pool or session does.
func until(ctx, life context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(life, func() { cancel(fault.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (p *Pool) enter() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.life.Err() == nil {
		p.busy.Add(1)
	}
	return p.life.Err() == nil
}

// occupy waits for a place, or for ctx to end, after which nothing will be started.
func (p *Pool) occupy(ctx context.Context) (leave func()) {
	select {
	case p.slots <- struct{}{}:
		return func() { <-p.slots }
	case <-ctx.Done():
		return func() {}
	}
}

// sparesFor returns nil for a job that needs a box of its own making.
func (p *Pool) sparesFor(planned *plan.Plan, forks bool) *spares {
	if forks && p.template.isWanted() {
		return p.warm[planned.Box]
	}
	return p.plain[planned.Box]
}

// Close returns when no process or cgroup of the pool is left.
func (p *Pool) Close() {
	p.closing.Do(func() {
		p.mutex.Lock()
		p.end(fault.ErrClosed)
		p.mutex.Unlock()
		p.busy.Wait()
		p.sessions.closeAll()
		for box := range p.plain {
			p.plain[box].discard()
			p.warm[box].discard()
		}
		if p.template != nil {
			p.template.retire()
		}
		p.judge.Close()
	})
}
