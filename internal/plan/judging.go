package plan

import (
	"cmp"
	"os"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// The bounds on a job's cases. docs/judging.md lists them.
const (
	MaxCases     = 4096
	MaxCaseBytes = 1 << 30
)

// A Stage says which of a job's runs this is. It is empty for the program of a job that is not judged.
type Stage string

// The stages.
const (
	Compiling Stage = "compile"
	OnCase    Stage = "case"
	Checking  Stage = "checker"
	Solving   Stage = "solution"
	Testing   Stage = "tests"
)

// A Part is what package judge adds to a job, for one of its runs.
type Part struct {
	Stage    Stage
	Cache    *rootfs.Mount  // for the compiler
	Products []sandbox.File // the compiler's, by their relative names
	Args     []string       // for the code
	Link     []*os.File     // see sandbox.Program
}

// IsJudged reports whether the job is to get a verdict.
func (j *Judging) IsJudged() bool { return j.Cases != nil || j.Tests != "" }

// IsReply reports whether the job's code has yet to be found in a reply, which may be empty.
func (j *Job) IsReply() bool { return j.Reply != "" || j.Block != "" }

// A NoCodeError is the fault of a reply, and not of whoever passed it on.
type NoCodeError struct{ error }

// Read refuses a job that cannot be judged, and puts the code in a reply in its place.
func (p *Planner) Read(job *Job) error {
	if err := p.checkJudging(job); err != nil || !job.IsReply() {
		return err
	}
	if job.Code != "" || len(job.Command) > 0 {
		return fault.Invalid("reply and block take the place of code or a command: give one of the three")
	}
	choice, err := snippet.ParseChoice(job.Block)
	if err == nil {
		_, err = p.Languages.Lookup(cmp.Or(job.Language, "python"))
	}
	if err = cmp.Or(fault.InSpec(err), checkCode(job.Reply)); err != nil {
		return err
	}
	if job.Tests != "" {
		job.Language = "python"
	}
	code, language, err := p.Languages.Extract(job.Reply, job.Language, choice)
	if err != nil {
		return fault.InSpec(NoCodeError{err})
	}
	job.Code, job.Language, job.Reply, job.Block = code, language.Name, "", ""
	return nil
}

func (p *Planner) checkJudging(job *Job) error {
	switch spec := &p.Spec; {
	case job.Cases == nil && (job.Compare != "" || job.Checker != nil || job.StopOnFailure):
		return fault.Invalid("compare, checker and stop_on_failure are for cases: give some, or leave those out")
	case !job.IsJudged():
		return nil
	case job.Cases != nil && job.Tests != "":
		return fault.Invalid("a job is judged by cases or by tests: make two jobs of it")
	case job.Diff:
		return fault.Invalid("a judged job has several jails, and so no diff: leave that out")
	case spec.Stdin != nil || spec.Stdout != nil || spec.Stderr != nil:
		return fault.Invalid("the streams of a judged run are in its Result: leave out Stdin, Stdout and Stderr")
	case (job.Tests != "" || job.Checker != nil) && p.HasVolume(ReadWrite):
		return fault.Invalid("through a rw volume, the program could change what its tests or checker read: use ro or cow")
	case job.Tests != "" && !job.IsPython():
		return fault.Invalid("tests are Python, and test Python code: judge a command or another language by cases")
	case job.Tests != "":
		return checkCode(job.Tests)
	}
	return p.checkCases(job)
}

func (p *Planner) checkCases(job *Job) error {
	switch {
	case len(job.Cases) == 0:
		return fault.Invalid("the list of cases is empty, so any program would pass: give at least one")
	case len(job.Cases) > MaxCases:
		return fault.Invalid("%d cases are too many: the limit is %d; divide them among several jobs", len(job.Cases), MaxCases)
	case len(job.Stdin) > 0:
		return fault.Invalid("each case has its own stdin: leave out the job's")
	case job.Checker != nil && job.Compare != "":
		return fault.Invalid("a checker takes the place of compare: give one of the two")
	case job.Checker != nil && job.Checker.Code == "":
		return fault.Invalid("the checker has no code, so any program would pass: give it some")
	}
	limits, err := p.LimitsOf(job)
	total := 0
	for i := 0; i < len(job.Cases) && err == nil; i++ {
		c := &job.Cases[i]
		if total += len(c.Stdin) + len(c.Expected); total > MaxCaseBytes {
			err = fault.Invalid("the cases are over %s together: divide them among several jobs", units.FormatSize(MaxCaseBytes))
		} else if size := int64(len(c.Expected)); job.Checker == nil && size > limits.MaxOutput {
			err = fault.Invalid("case %d expects %s, and only %s of output is kept: raise that with --max-output %s",
				i+1, units.FormatSize(size), units.FormatSize(limits.MaxOutput), units.FlagSize((size>>20+1)<<21))
		}
	}
	return err
}

// LimitsOf returns those that a job will have.
func (p *Planner) LimitsOf(job *Job) (Limits, error) {
	ceiling := p.Spec.Limits
	if job.Background {
		ceiling.Timeout = NoTimeout
	}
	return job.Limits.within(ceiling)
}
