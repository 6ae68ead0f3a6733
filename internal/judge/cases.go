package judge

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/internal/text/printable"
)

// A job's cases keep this much of their output together, and from then on only the beginning of each stream.
const (
	keptOutput    = 16 << 20
	keptBeginning = 1 << 10
)

func skipped(c *plan.Case) run.Result {
	return run.Result{Name: c.Name, Status: run.StatusSkipped, Verdict: Skipped}
}

// An assessor says whether the output of a run that has succeeded is right, and if not, why.
type assessor func(ctx context.Context, c *plan.Case, output string) (verdict, why string, _ error)

// runCases runs them in turn, so that a job takes no more of the host than any other.
func (j *Judge) runCases(ctx context.Context, job *plan.Job, compare comparison, runner Runner, started run.Started) (run.Result, error) {
	assess := assessor(compare.assess)
	if job.Checker != nil {
		var err error
		if assess, err = j.newChecker(ctx, job, runner); err != nil {
			return Refuse(job, err)
		}
	}
	own := *job
	own.Judging, own.Stage = plan.Judging{}, plan.OnCase
	var all tally
	var err error
	for i := range job.Cases {
		c := &job.Cases[i]
		if err != nil || job.StopOnFailure && all.passed < i {
			all.cases = append(all.cases, skipped(c))
			continue
		}
		var result run.Result
		own.Stdin = c.Stdin
		result, err = runCase(ctx, &own, c, runner, started, assess)
		started = nil
		all.add(&result, err)
	}
	return all.result(), err
}

func runCase(ctx context.Context, job *plan.Job, c *plan.Case, runner Runner, started run.Started, assess assessor) (run.Result, error) {
	result, err := runner(ctx, *job, started)
	result.Name, result.Verdict = c.Name, failureOf(&result)
	switch {
	case couldNotExecute(&result, err):
		result.Verdict, err = RuntimeError, nil
	case err != nil:
	case result.Stdout.Truncated:
		result.Verdict, result.Message = OutputLimit, cmp.Or(result.Message, "the program passed its limit on output")
	case result.Verdict != "":
		result.Message = endOf(&result, "the program")
	default:
		var why string
		result.Verdict, why, err = assess(ctx, c, result.Stdout.Text)
		if result.Message = printable.Line(why); fault.Is[fault.CanceledError](err) {
			result.Fail(err)
		}
	}
	return result, err
}

// A tally gathers the cases' results, and keeps whole the one that stands for the job.
type tally struct {
	cases        []run.Result
	passed, kept int
	chosen       run.Result
	number       int // of that one
}

// add prefers a failure that is the program's to one that is not, since that settles the verdict.
func (t *tally) add(result *run.Result, err error) {
	if result.Verdict == Accepted {
		t.passed++
	}
	isSettling := t.chosen.Verdict == Inconclusive && result.Verdict != Accepted && result.Verdict != Inconclusive
	if t.number == 0 || t.chosen.Verdict == Accepted || isSettling || err != nil {
		t.chosen.Left.Close()
		t.chosen, t.number = *result, len(t.cases)+1
	} else {
		result.Left.Close()
	}
	result.Files, result.Left = nil, nil
	if t.kept += sizeOf(result); t.kept > keptOutput {
		result.Stdout, result.Stderr = beginningOf(result.Stdout), beginningOf(result.Stderr)
		result.Changes, result.Connections = nil, nil
	}
	t.cases = append(t.cases, *result)
}

func sizeOf(r *run.Result) int {
	const anEntry = 1 << 10
	return len(r.Stdout.Text) + len(r.Stderr.Text) + anEntry*(len(r.Changes)+len(r.Connections))
}

func beginningOf(output run.Output) run.Output {
	if len(output.Text) <= keptBeginning {
		return run.Output{Text: strings.Clone(output.Text), Truncated: output.Truncated}
	}
	return run.Output{Text: string(decode.WithoutCutRune([]byte(output.Text[:keptBeginning]))), Truncated: true}
}

func (t *tally) result() run.Result {
	result := t.chosen
	result.Cases, result.Passed = t.cases, t.passed
	if result.Verdict != Accepted {
		result.Message = printable.Line(fmt.Sprintf("case %.100s: %s", cmp.Or(result.Name, fmt.Sprint(t.number)), result.Message))
	}
	result.Name = ""
	return result
}
