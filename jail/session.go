package jail

import (
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A Session runs steps of Python code, one at a time, in one jailed interpreter that keeps
// its variables and files, as a notebook does.
//
// The timeout, CPU time and output limits apply to each step, the others to the whole
// session. A step that passes its time, or is canceled, is interrupted, and the state is
// kept. If the interpreter has to die, the Result has SessionLost set, and the next step
// starts a new one. A step's exit code and Value are the interpreter's word.
type Session struct {
	supervisor *supervisor
	owned      bool          // the supervisor is not a pool's
	turn       chan struct{} // holds the right to the fields below
	life       context.Context
	end        context.CancelCauseFunc

	python  *livePython
	current atomic.Pointer[record] // the latest step, for the proxy
	steps   int
	lost    string // what ended the interpreter since the last step

	watcher    func()       // stops the recording between steps
	unreported []Connection // made between steps: recorded, but in no Result yet
	unlisted   int          // those that unreported has no room for
	lapse      error        // in writing them to the default log
}

// livePython is a session's interpreter, from its start to its death.
type livePython struct {
	*interpreter
	limits  Limits
	proxy   *egress.Proxy
	files   harvest.Collector
	usage   sandbox.Usage // at the end of the last step
	dead    chan struct{}
	outcome sandbox.Outcome // once dead

	unaudited error // why it was killed between steps
}

// NewSession returns a session whose steps run under spec, which must have no Command, Code
// or streams. The interpreter starts with the first step. The caller must Close the session.
func NewSession(ctx context.Context, spec Spec) (*Session, error) {
	s, err := newSharedSupervisor(ctx, spec, "session")
	if err != nil {
		return nil, err
	}
	session := newSession(s)
	session.owned = true
	return session, nil
}

func newSession(s *supervisor) *Session {
	session := &Session{supervisor: s, turn: make(chan struct{}, 1)}
	session.life, session.end = context.WithCancelCause(context.Background())
	return session
}

// Run runs a job's Code as the next step, and returns what the package's Run would. The
// Result has the files in /tmp/out that are new or changed, with a PNG for each open
// matplotlib figure. The job's Env and Files stay for later steps.
func (s *Session) Run(ctx context.Context, job Job) (Result, error) {
	return s.run(ctx, job, func(context.Context) func() { return func() {} })
}

func (s *Session) run(ctx context.Context, job Job, occupy func(context.Context) (leave func())) (Result, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ResultOf(canceled(ctx)), canceled(ctx)
	}
	if s.life.Err() != nil {
		return ResultOf(ErrClosed), ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(ErrClosed) })()
	defer occupy(ctx)() // if ctx has ended, admit says so

	begun := time.Now()
	s.stopWatching()
	defer s.watchBetweenSteps()
	s.recordBetweenSteps() // before the policy is asked
	s.buryIfDead()
	plan, err := s.planStep(job)
	if err != nil {
		return ResultOf(err), err
	}
	r := s.supervisor.newRun(plan, begun)
	if err = r.record.admit(ctx); err == nil {
		err = r.record.begin()
	}
	if err == nil {
		s.handOver(r.record)
		err = s.ensurePython(ctx, plan.job.Limits)
	}
	if err != nil {
		return r.end(r.failure(ctx, err))
	}
	if s.lost != "" {
		r.result.SessionLost = true
		r.result.warn("this step ran in a new interpreter: the session's earlier one %s", s.lost)
		s.lost = ""
	}
	s.reportBetweenSteps(r)
	return s.step(ctx, r, job)
}

// handOver makes an admitted step the one on whose behalf the jail connects.
func (s *Session) handOver(step *record) {
	s.recordBetweenSteps()
	s.buryIfDead()
	if s.python != nil {
		previous := s.current.Load().traffic
		for _, admission := range step.traffic.decisions {
			previous.decided(admission)
		}
		step.traffic = previous
	}
	s.current.Store(step)
}

// planStep plans a job for the interpreter to run, which has the Spec's variables and files already.
func (s *Session) planStep(job Job) (*plan, error) {
	language, err := snippet.Lookup(cmp.Or(job.Language, "python"))
	if err != nil || language.Name != "python" || len(job.Command) > 0 {
		return nil, invalid("a session runs only Python code: leave out the session, or use subprocess")
	}
	if len(job.Code) > maxCode {
		return nil, errCodeTooLong()
	}
	step := &plan{walls: s.supervisor.shared}
	if step.program.Files, err = s.supervisor.planFiles(job.Files); err != nil {
		return nil, err
	}
	if s.python != nil {
		fixed, own := s.python.limits, &job.Limits
		own.Memory, own.Pids, own.CPUs = cmp.Or(own.Memory, fixed.Memory), cmp.Or(own.Pids, fixed.Pids), cmp.Or(own.CPUs, fixed.CPUs)
		if own.Memory != fixed.Memory || own.Pids != fixed.Pids || own.CPUs != fixed.CPUs {
			return nil, invalid("a session's memory, pids-limit and cpus are set by its first step: start another session to change them")
		}
	}
	job.Language = language.Name
	job.Labels, job.Files = maps.Clone(job.Labels), maps.Clone(job.Files) // they are read after Run has returned
	step.job, err = s.supervisor.merge(job)
	return step, err
}

func (s *Session) ensurePython(ctx context.Context, limits Limits) error {
	if s.python != nil {
		return nil
	}
	sup := s.supervisor
	plan, err := sup.plan(Job{Code: pyhost.Session(sup.spec.Preload), Limits: limits})
	if err != nil {
		return err
	}
	python := &livePython{limits: limits, dead: make(chan struct{})}
	if python.interpreter, err = sup.startInterpreter(ctx, plan); err != nil {
		return err
	}
	if sup.egress != nil {
		if python.proxy, err = sup.serveEgress(python.cell, s.current.Load); err != nil {
			python.cell.close()
			return err
		}
	}
	go func() {
		defer close(python.dead)
		python.outcome = python.cell.Wait()
	}()
	s.python = python
	return nil
}

func (s *Session) step(ctx context.Context, r *run, job Job) (Result, error) {
	python, limits := s.python, r.job.Limits
	r.cell, r.proxy = python.cell, python.proxy
	r.result.Usage.SetupMS = milliseconds(time.Since(r.begun))
	r.streams.seen[0] = stdio.Transcript{Head: job.Stdin, Length: int64(len(job.Stdin))}
	r.streams.copyOutputs([2]*os.File{r.cell.pipes.Stdout, r.cell.pipes.Stderr}, [2]io.Writer{}, limits.MaxOutput)
	s.steps++
	outcome, value, alive := python.execute(ctx, limits, pyhost.Step{
		Number: s.steps, Code: job.Code, Stdin: job.Stdin, Env: job.Env, Files: r.program.Files, MaxValue: int(limits.MaxOutput) + 1,
	})
	r.result.Value = strings.ToValidUTF8(value[:min(int64(len(value)), limits.MaxOutput)], "")
	if int64(len(value)) > limits.MaxOutput {
		r.result.warn("the value was cut at --max-output")
	}
	if !alive {
		r.result.SessionLost = true
		r.result.hint("the session's interpreter has ended, and its variables and files are gone; the next step starts a new one")
		defer s.bury()
		if python.proxy != nil {
			python.proxy.Close()
		}
	}
	return r.report(ctx, outcome, &python.files)
}

func (s *Session) buryIfDead() {
	if s.python == nil {
		return
	}
	select {
	case <-s.python.dead:
		switch {
		case s.python.unaudited != nil:
			s.lost = "was ended, since its connections could not be recorded: " + s.python.unaudited.Error()
		case s.python.outcome.End == sandbox.OutOfMemory:
			s.lost = "ran out of memory between steps"
		default:
			s.lost = "ended between steps"
		}
		s.bury()
	default:
	}
}

func (s *Session) bury() {
	if python := s.python; python != nil {
		python.cell.Kill(sandbox.Canceled)
		<-python.dead
		if python.proxy != nil {
			python.proxy.Close()
		}
		s.recordBetweenSteps()
		python.cell.close()
		s.python = nil
	}
}

// Close cancels a running step and ends the interpreter.
func (s *Session) Close() {
	s.end(ErrClosed)
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	s.stopWatching()
	s.bury()
	if s.owned {
		s.supervisor.close()
		s.owned = false
	}
}
