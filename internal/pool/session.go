package pool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
)

// A Session is what jail.Session describes.
type Session struct {
	supervisor *run.Supervisor
	judge      *judge.Judge
	owners     *atomic.Int64                        // the sessions that share the supervisor; nil if it is a pool's
	occupy     func(context.Context) (leave func()) // takes one of a pool's places; or nil
	isUsed     atomic.Bool                          // it has had a box, or has something to tell
	turn       chan struct{}                        // holds the right to the fields below
	life       context.Context
	end        context.CancelCauseFunc

	box        *workspace // nil before the first step, and once it is lost
	env        []string   // that steps have set
	steps      int        // of Python
	lost       string     // what has ended the box since the last step
	lostPython string     // the same for the interpreter, since its last step

	watcher    func()             // stops the recording between steps
	unreported []audit.Connection // made between steps: recorded, but in no Result yet
	unlisted   int                // those that unreported has no room for
	lapse      error              // in writing them to the default log
	unaudited  error              // why the box was killed between steps
}

// NewSession returns a session that belongs to no pool.
func NewSession(ctx context.Context, spec plan.Spec) (*Session, error) {
	s, err := newSupervisor(ctx, spec, "session")
	if err != nil {
		return nil, err
	}
	return newOwner(judge.New(s), &atomic.Int64{}), nil
}

func newOwner(j *judge.Judge, owners *atomic.Int64) *Session {
	session := newSession(j, nil)
	session.owners = owners
	owners.Add(1)
	return session
}

func newSession(j *judge.Judge, occupy func(context.Context) func()) *Session {
	session := &Session{supervisor: j.Supervisor, judge: j, occupy: occupy, turn: make(chan struct{}, 1)}
	session.life, session.end = context.WithCancelCause(context.Background())
	return session
}

// Run runs a job as the next step.
func (s *Session) Run(ctx context.Context, job plan.Job, started run.Started) (run.Result, error) {
	if job.Fork != "" {
		return run.Refuse(fault.Invalid("Job.Fork names a session of a Pool's: call Fork on this one"))
	}
	if err := attach(ctx, &job); err != nil {
		return run.Refuse(err)
	}
	return s.run(ctx, job, nil, started)
}

// Fork is for a session that belongs to no pool.
func (s *Session) Fork(ctx context.Context) (*Session, error) {
	release, err := s.takeTurn(ctx) // or Close might take the supervisor away
	if err != nil {
		return nil, err
	}
	fork := newOwner(s.judge, s.owners)
	release()
	if _, err := fork.run(ctx, plan.Job{Fork: "(unnamed)"}, s, nil); err != nil {
		fork.Close()
		return nil, err
	}
	return fork, nil
}

// takeTurn waits for the step before. release may be called more than once.
func (s *Session) takeTurn(ctx context.Context) (release func(), _ error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, fault.Canceled(ctx)
	}
	release = s.beginTurn()
	if s.life.Err() != nil {
		release()
		return nil, fault.ErrClosed
	}
	return release, nil
}

func (s *Session) beginTurn() (release func()) {
	s.stopWatching()
	return sync.OnceFunc(func() {
		s.watchBetweenSteps()
		<-s.turn
	})
}

// run takes the turns before a place: whoever has a place waits for no turn. source is the session to fork, or nil.
func (s *Session) run(ctx context.Context, job plan.Job, source *Session, started run.Started) (run.Result, error) {
	if job.IsJudged() {
		return judge.Refuse(&job, fault.Invalid("cases and tests run in fresh jails, and not in a session: leave that out"))
	}
	release, err := s.takeTurn(ctx)
	if err != nil {
		return run.Refuse(err)
	}
	defer release()
	ctx, cancel := until(ctx, s.life)
	defer cancel()
	origin, releaseSource := s, func() {}
	if source != nil {
		if releaseSource, err = source.takeTurn(ctx); err != nil {
			return run.Refuse(err)
		}
		defer releaseSource()
		origin = source
	}
	origin.catchUp() // even if the job is refused, or its compiler is the first to ask the policy
	if s.occupy != nil && !job.Background && !job.RunsNothing() {
		defer s.occupy(ctx)() // if ctx has ended, Admit says so
	}
	return s.judge.Do(ctx, job, func(ctx context.Context, job plan.Job, started run.Started) (run.Result, error) {
		return s.step(ctx, job, turns{origin, release, releaseSource}, started)
	}, started)
}

// turns are those that a step holds: its session's, and that of origin if it forks another.
type turns struct {
	origin                 *Session
	release, releaseOrigin func()
}

func (s *Session) step(ctx context.Context, job plan.Job, held turns, started run.Started) (run.Result, error) {
	origin := held.origin
	begun := time.Now()
	origin.catchUp() // again, since waiting for a place and compiling take time
	workspace, planned, err := s.planStep(job, origin)
	if err != nil {
		return run.Refuse(err)
	}
	r := s.supervisor.NewRun(planned, begun)
	err = s.admit(ctx, r, workspace, origin)
	if err == nil {
		s.setEnv(origin.env, job.Env)
	}
	if held.releaseOrigin(); err == nil && workspace.Box.Lasting {
		err = s.box.write(ctx, planned.Inputs)
	}
	switch {
	case err != nil:
		return r.Fail(ctx, err)
	case planned.Kind == plan.OnlyFiles:
		r.Enter(s.box.Box)
		return r.ReportFiles(ctx)
	case job.Background:
		return s.runInBackground(ctx, r, planned, func(r *run.Run) {
			held.release()
			started.Tell(r)
		})
	}
	r.Record.Join(&s.box.traffic)
	s.box.current.Store(r.Record)
	s.reportBetweenSteps(&r.Result)
	if planned.Kind == plan.InInterpreter {
		return s.runPython(ctx, r, planned, started)
	}
	return s.box.runProcess(ctx, r, planned, started)
}

// planStep takes the box and the variables from origin, which is the session itself unless the job forks another.
func (s *Session) planStep(job plan.Job, origin *Session) (workspace *plan.Workspace, _ *plan.Plan, err error) {
	var running plan.Limits
	switch {
	case origin != s && s.box != nil:
		return nil, nil, errExists(job.Session)
	case origin != s && origin.lost != "":
		return nil, nil, fault.Invalid("the session to fork %s, and its files are gone", origin.lost)
	case origin.box == nil:
		if workspace, err = s.supervisor.Planner.Workspace(&job); err != nil {
			return nil, nil, err
		}
	case origin == s && s.box.python != nil:
		running = s.box.python.limits
		fallthrough
	default:
		workspace = origin.box.plan
	}
	planned, err := workspace.Step(job, origin.env, running)
	return workspace, planned, err
}

func errExists(name string) error {
	return fault.Invalid("a fork starts a session, and %.100q exists already: close it, or choose another name", name)
}

// admit asks the policy and begins the record, and then sees to a box.
func (s *Session) admit(ctx context.Context, r *run.Run, planned *plan.Workspace, origin *Session) (err error) {
	if err := r.Record.Admit(ctx); err != nil {
		return err
	}
	if err := r.Record.Begin(); err != nil {
		return err
	}
	if s.supervisor.Planner.Spec.Policy != "" { // which may have taken its time
		s.catchUp()
	}
	if s.box == nil {
		if s.box, err = openWorkspace(ctx, s.supervisor, planned, r.Record, origin.box); err != nil {
			return err
		}
		isNew := !s.isUsed.Swap(true)
		if job := r.Job(); isNew && job.Session != "" && job.Diff && job.RunsNothing() && len(job.Files) == 0 && origin == s {
			r.Result.Warn("the session %.100q is new, so it has changed nothing", job.Session)
		}
	}
	if s.lost != "" && origin == s {
		r.Result.SessionLost = true
		r.Result.Warn("this step ran in a new jail, without the earlier files and variables: the session %s", s.lost)
	}
	s.lost = ""
	return nil
}

func (s *Session) setEnv(base, added []string) {
	if s.env = base; len(added) > 0 {
		s.env = plan.MergeEnv(base, added)
		if python := s.box.python; python != nil {
			python.unset = plan.MergeEnv(python.unset, added)
		}
	}
}

// catchUp deals with what has happened since the last step: connections, and what has died.
func (s *Session) catchUp() {
	if s.box == nil {
		return
	}
	s.recordBetweenSteps()
	switch {
	case s.unaudited != nil:
		s.lost = "was ended, since its connections could not be recorded: " + s.unaudited.Error()
	case s.box.IsOver():
		s.lost = "ended between steps"
	default:
		s.box.reap()
		s.notePythonsEnd()
		return
	}
	s.closeBox()
}

func (s *Session) closeBox() {
	if s.box != nil {
		s.box.close(func() { s.recordBetweenSteps() })
		s.box, s.unaudited, s.lostPython = nil, nil, ""
	}
}

// Close cancels the running steps and removes the box.
func (s *Session) Close() {
	s.end(fault.ErrClosed)
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	s.stopWatching()
	s.closeBox()
	if s.owners != nil && s.owners.Add(-1) == 0 {
		s.judge.Close()
	}
	s.owners = nil
}
