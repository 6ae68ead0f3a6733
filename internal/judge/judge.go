// Package judge takes a job that needs several runs to one Result: it reads a reply, compiles, runs
// cases, checkers and tests, and gives the verdict. Each run is an ordinary one, with its own jail and record.
package judge

import (
	"cmp"
	"context"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
)

// A Runner runs a job that needs nothing more than its jail.
type Runner func(context.Context, plan.Job, run.Started) (run.Result, error)

// A Judge holds what the jobs of one Supervisor share. It starts nothing until one needs it.
type Judge struct {
	Supervisor *run.Supervisor

	compiler func() *run.Supervisor
	caches   caches
	working  sync.Map // the names of the languages whose compiler is known to work
	checkers checkers
}

// New takes the Supervisor over.
func New(s *run.Supervisor) *Judge {
	return &Judge{Supervisor: s, compiler: sync.OnceValue(func() *run.Supervisor {
		planner := s.Planner.ForCompiling()
		return &run.Supervisor{Planner: planner, Overseer: s.Overseer.For(planner)}
	})}
}

// Close is for when no job is left.
func (j *Judge) Close() {
	j.caches.close()
	j.Supervisor.Close()
}

// Do runs a job. started is told of the first run of its own program.
func (j *Judge) Do(ctx context.Context, job plan.Job, runner Runner, started run.Started) (run.Result, error) {
	prepared, err := j.prepare(ctx, &job)
	if err != nil || prepared.isOver() {
		return prepared.end(&job, err)
	}
	var result run.Result
	switch {
	case job.Cases != nil:
		result, err = j.runCases(ctx, &job, prepared.compare, runner, started)
	case job.Tests != "":
		result, err = j.runTests(ctx, &job, runner, started)
	default:
		result, err = runner(ctx, job, started)
	}
	return prepared.add(result, err)
}

// A preparation is what has happened before a job's program can start.
type preparation struct {
	compile *run.Result // or nil
	compare comparison
}

// prepare leaves the job with its code, and what a compiler has made of that.
func (j *Judge) prepare(ctx context.Context, job *plan.Job) (p preparation, err error) {
	planner := j.Supervisor.Planner
	if err := planner.Read(job); err != nil {
		return p, err
	}
	if err := planner.KeepSecretsOut(job); err != nil {
		return p, err
	}
	if p.compare, err = parseComparison(job.Compare); err != nil {
		return p, err
	}
	if job.Checker != nil {
		if _, err := planner.Languages.Lookup(cmp.Or(job.Checker.Language, "python")); err != nil {
			return p, fault.Invalid("the checker is in an %w", err)
		}
	}
	if job.RunsGo() {
		_ = j.caches.await(ctx, planner.GoCacheForBuilds()) // a build can do without
	}
	p.compile, err = j.compile(ctx, job)
	return p, err
}

func (p *preparation) isOver() bool { return p.compile != nil && !succeeded(p.compile) }

// end is the Result of a job whose program never starts.
func (p *preparation) end(job *plan.Job, err error) (run.Result, error) {
	if err != nil {
		return p.add(Refuse(job, err))
	}
	result := *p.compile
	result.Stdout, result.Status = run.Output{}, run.StatusCompileError
	result.Stderr.Text = cmp.Or(result.Stderr.Text, p.compile.Stdout.Text)
	result.Message = "compile error: " + endOf(p.compile, "the compiler")
	if result.Starved || result.IsHostsFault {
		result.Status = p.compile.Status
		skipCases(&result, job, Inconclusive)
	} else {
		skipCases(&result, job, CompileError)
	}
	return p.add(result, nil)
}

func (p *preparation) add(result run.Result, err error) (run.Result, error) {
	if result.Compile = p.compile; p.compile != nil && !p.isOver() {
		result.Warnings = union(result.Warnings, p.compile.Warnings)
	}
	return result, run.WithResult(err, &result)
}

// Refuse is what a job comes to that an error keeps from starting.
func Refuse(job *plan.Job, err error) (run.Result, error) {
	result, verdict := run.ResultOf(err), Inconclusive
	if fault.Is[plan.NoCodeError](err) {
		verdict = CompileError
	}
	skipCases(&result, job, verdict)
	return result, run.WithResult(err, &result)
}

func skipCases(result *run.Result, job *plan.Job, verdict string) {
	if !job.IsJudged() {
		return
	}
	result.Verdict = verdict
	for _, c := range job.Cases[:min(len(job.Cases), plan.MaxCases)] {
		result.Cases = append(result.Cases, skipped(&c))
	}
}
