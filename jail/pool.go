package jail

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/plan/defaults"
)

// PoolOptions size a Pool. The zero value is a good one.
type PoolOptions struct {
	Jobs        int           // how many run at a time; one for each processor
	Cold        bool          // start a new Python for each job, instead of forking a warm one
	MaxSessions int           // 16
	SessionIdle time.Duration // after which an unused session is ended; 10 minutes
}

const maxJobs = 1024

// A Pool runs many jobs, each in a fresh jail with its own limits and verdict. It builds the
// jails ahead, and forks Python jobs from a warm interpreter.
type Pool struct {
	supervisor  *supervisor
	options     PoolOptions
	slots       chan struct{}
	plain, warm *stock
	mayFork     bool      // Python jobs get the preloaded modules: by a fork, or else by importing them
	template    *template // nil if every job is cold
	sessions    sessionTable

	life    context.Context // ends with Close
	end     context.CancelCauseFunc
	mutex   sync.Mutex // orders the start of a job against Close
	busy    sync.WaitGroup
	closing sync.Once
}

// NewPool returns a pool whose jobs run under spec, which must have no Command, Code or
// streams. ctx bounds only the start. The caller must Close the pool.
func NewPool(ctx context.Context, spec Spec, options PoolOptions) (*Pool, error) {
	options.Jobs = cmp.Or(options.Jobs, runtime.NumCPU())
	options.MaxSessions = cmp.Or(options.MaxSessions, defaults.MaxSessions)
	options.SessionIdle = cmp.Or(options.SessionIdle, defaults.SessionIdle)
	if options.Jobs < 1 || options.Jobs > maxJobs || options.MaxSessions < 1 || options.SessionIdle < 0 {
		return nil, invalid("--jobs must be 1 to %d, and --max-sessions and --session-idle above 0", maxJobs)
	}
	s, err := newSharedSupervisor(ctx, spec, "pool")
	if err != nil {
		return nil, err
	}
	p := &Pool{supervisor: s, options: options, slots: make(chan struct{}, options.Jobs)}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.plain = p.newStock(s.backend.Prepare)
	p.mayFork = s.mayFork() && !options.Cold
	if p.mayFork && s.pythonIsTheHosts() {
		p.template = newTemplate(p)
		p.warm = p.newStock(p.template.prepare)
	}
	if p.mayFork && len(spec.Preload) > 0 {
		if err := p.checkPreload(ctx); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// Jobs returns how many jobs the pool runs at a time.
func (p *Pool) Jobs() int { return p.options.Jobs }

// Run waits for a free place, runs the job, and returns what the package's Run would. Its
// output is always captured.
func (p *Pool) Run(ctx context.Context, job Job) (Result, error) {
	if !p.enter() {
		return ResultOf(ErrClosed), ErrClosed
	}
	defer p.busy.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(ErrClosed) })()
	if job.Session != "" {
		return p.runStep(ctx, job)
	}
	defer p.occupy(ctx)()

	begun := time.Now()
	plan, err := p.supervisor.plan(job)
	if err != nil {
		return ResultOf(err), err
	}
	r := p.supervisor.newRun(plan, begun)
	forks := p.template != nil && p.template.suits(plan, job)
	if forks || p.mayFork && p.template == nil && plan.job.Language == "python" {
		p.supervisor.importFirst(&plan.program)
	}
	from := p.stockFor(plan, forks)
	taken := false
	defer func() {
		if taken {
			from.replace(r.cell)
		} else {
			r.cell.close()
		}
	}()
	err = r.start(ctx, readerOf(job.Stdin), func(ctx context.Context) (c *cell, err error) {
		if from == nil {
			return r.coldCell(ctx)
		}
		if c, taken, err = from.take(ctx); err == nil || ctx.Err() != nil {
			return c, err
		}
		if from == p.warm {
			p.template.explainColdStart(&r.result, err)
		}
		return r.coldCell(ctx)
	})
	if err != nil {
		return ResultOf(err), err
	}
	return r.finish(ctx)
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

// stockFor returns nil for a job that needs a jail of its own making.
func (p *Pool) stockFor(plan *plan, forks bool) *stock {
	switch {
	case plan.walls != p.supervisor.shared:
		return nil
	case forks && p.template.isWanted():
		return p.warm
	}
	return p.plain
}

// Close cancels the jobs that are running, ends the sessions, and returns when no process
// or cgroup of the pool is left.
func (p *Pool) Close() {
	p.closing.Do(func() {
		p.mutex.Lock()
		p.end(ErrClosed)
		p.mutex.Unlock()
		p.busy.Wait()
		p.sessions.closeAll()
		p.plain.discard()
		if p.template != nil {
			p.warm.discard()
			p.template.close()
		}
		p.supervisor.close()
	})
}
