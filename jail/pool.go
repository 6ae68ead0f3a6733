package jail

import (
	"context"
	"time"

	"github.com/gojail/gojail/internal/pool"
	"github.com/gojail/gojail/internal/run"
)

// PoolOptions size a Pool. The zero value is a good one.
type PoolOptions struct {
	Jobs        int           // how many run at a time; one for each processor
	Cold        bool          // start a new Python for each job, instead of forking a warm one
	MaxSessions int           // 16
	SessionIdle time.Duration // after which an unused session is ended; 10 minutes
}

// A Pool runs many jobs, each in a fresh jail with its own limits and verdict. It builds the
// jails ahead, and forks Python jobs from a warm interpreter.
type Pool struct{ pool *pool.Pool }

// NewPool returns a pool whose jobs run under spec, which must have no Command, Code or
// streams. ctx bounds only the start. The caller must Close the pool.
func NewPool(ctx context.Context, spec Spec, options PoolOptions) (*Pool, error) {
	p, err := pool.New(ctx, spec.internal(), pool.Options(options))
	if err != nil {
		return nil, publicError(err)
	}
	return &Pool{p}, nil
}

// Jobs returns how many jobs the pool runs at a time.
func (p *Pool) Jobs() int { return p.pool.Options.Jobs }

// Run waits for a free place, runs the job, and returns what the package's Run would. Its
// output is always captured.
func (p *Pool) Run(ctx context.Context, job Job) (Result, error) {
	return public(p.pool.Run(ctx, job.internal(), nil))
}

// Start is Run, but returns once the program runs. ResultOf has the Result that goes with its error.
func (p *Pool) Start(ctx context.Context, job Job) (*Process, error) {
	return startJob(func(started run.Started) (run.Result, error) { return p.pool.Run(ctx, job.internal(), started) })
}

// TouchSession starts a session's idle time anew, as a step would. A Background step does not.
func (p *Pool) TouchSession(name string) { p.pool.TouchSession(name) }

// CloseSession ends the session that jobs have named so, and reports whether there was one.
func (p *Pool) CloseSession(name string) bool { return p.pool.CloseSession(name) }

// Close cancels the jobs that are running, ends the sessions, and returns when no process
// or cgroup of the pool is left.
func (p *Pool) Close() { p.pool.Close() }
