package judge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/judge/pyjudge"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/text/printable"
)

// lingering is how long a solution has to end once its tests have.
const lingering = time.Second

// runTests runs the solution and its tests at the same time, each with the job's limits.
func (j *Judge) runTests(ctx context.Context, job *plan.Job, runner Runner, started run.Started) (run.Result, error) {
	limits, err := j.Supervisor.Planner.LimitsOf(job)
	if err != nil {
		return Refuse(job, err)
	}
	solution := side{job: *job}
	solution.job.Judging, solution.job.Stage, solution.job.Language = plan.Judging{}, plan.Solving, "python"
	tests := side{job: solution.job}
	tests.job.Code, tests.job.Stage, tests.job.Stdin, tests.job.Fetch = job.Tests, plan.Testing, nil, nil
	tests.job.Live = plan.Job{}.Live
	if solution.job.Link, tests.job.Link, err = newLink(); err != nil {
		return Refuse(job, err)
	}
	solving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var both sync.WaitGroup
	both.Go(func() { solution.run(solving, runner, started) })
	tests.run(ctx, runner, nil)
	timer := time.AfterFunc(lingering, func() { stop(errors.New("its tests have ended")) })
	both.Wait()
	timer.Stop()
	tests.Left.Close()
	if solution.isCutOff = solution.Status == run.StatusCanceled && ctx.Err() == nil; solution.isCutOff {
		solution.err = nil
	}
	return conclude(&solution, &tests, limits.Timeout)
}

// A side is the solution or the tests.
type side struct {
	run.Result
	job      plan.Job
	err      error
	isCutOff bool
}

// run lets go of the link as soon as the jail has it, so that the other side sees this one's end.
func (s *side) run(ctx context.Context, runner Runner, started run.Started) {
	letGo := func() { closeAll(s.job.Link) }
	defer letGo()
	s.Result, s.err = runner(ctx, s.job, func(r *run.Run) {
		letGo()
		started.Tell(r)
	})
}

// newLink makes pipes, which block. A socket would carry descriptors, and belong to the host's network.
func newLink() (one, other []*os.File, _ error) {
	var ends []*os.File
	for range 2 {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			closeAll(ends)
			return nil, nil, fmt.Errorf("cannot link the solution's jail to its tests': %w", err)
		}
		ends = append(ends, os.NewFile(uintptr(pipe[0]), "link"), os.NewFile(uintptr(pipe[1]), "link"))
	}
	return []*os.File{ends[0], ends[3]}, []*os.File{ends[2], ends[1]}, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // it may have been
	}
}

// conclude takes the solution's result, with the end of whichever side decides and the output of both.
func conclude(solution, tests *side, timeout time.Duration) (run.Result, error) {
	result, decides, who := solution.Result, tests, "the run of the tests"
	isLost := tests.Status == run.StatusExited && tests.ExitCode == pyjudge.Lost
	if solution.err != nil || isLost && !succeeded(&solution.Result) && !solution.isCutOff {
		decides, who = solution, "the solution"
	}
	result.Status, result.ExitCode, result.Signal, result.IsHostsFault = decides.Status, decides.ExitCode, decides.Signal, decides.IsHostsFault
	result.Message, result.Hints = endOf(&decides.Result, who), union(decides.Hints, solution.Hints)
	result.Warnings = union(result.Warnings, tests.Warnings)
	result.Stdout, result.Stderr = join(result.Stdout, tests.Stdout), join(result.Stderr, tests.Stderr)
	if result.Status == run.StatusTimeout && !result.Stdout.Truncated && !result.Stderr.Truncated {
		result.NoteStarvation(waitOfBoth(&solution.Result, &tests.Result), timeout)
	}
	result.Verdict = failureOf(&result)
	if decides == tests && tests.Status == run.StatusExited {
		readExitCode(&result, &tests.Result)
	}
	return result, decides.err
}

func readExitCode(result, tests *run.Result) {
	switch tests.ExitCode {
	case 0:
		result.Verdict, result.Passed, result.Message = Accepted, 1, ""
		return
	case pyjudge.Failed:
		result.Verdict, result.Message = WrongAnswer, "a test failed"
	case pyjudge.Raised:
		result.Message = "the tests ended with an exception"
	case pyjudge.Lost:
		result.Message = "the tests did not run to their end"
	default: // as when they call nothing
		result.Verdict, result.Message = Inconclusive, "the tests cannot be run"
	}
	result.ExitCode, result.Message = 1, printable.Line(result.Message+lastWords(tests))
}

func join(a, b run.Output) run.Output {
	return run.Output{Text: a.Text + b.Text, Truncated: a.Truncated || b.Truncated}
}

// waitOfBoth leaves out what each side may have waited for the other, and adds the time for which one had no jail yet.
func waitOfBoth(a, b *run.Result) time.Duration {
	x, y := a.Usage, b.Usage
	ms := max(x.CPUWaitMS-y.CPUMS, 0) + max(y.CPUWaitMS-x.CPUMS, 0) + max(x.SetupMS-y.SetupMS, y.SetupMS-x.SetupMS)
	return time.Duration(ms * float64(time.Millisecond))
}
