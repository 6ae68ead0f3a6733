package judge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
)

const checkedDir = "/tmp/.case/"

// newChecker compiles the job's checker. That has the job's files and variables, and the Spec's limits.
func (j *Judge) newChecker(ctx context.Context, job *plan.Job, runner Runner) (assessor, error) {
	checker := plan.Job{
		ID: job.ID, Code: job.Checker.Code, Language: cmp.Or(job.Checker.Language, "python"),
		Env: job.Env, Files: job.Files, Labels: job.Labels,
	}
	if err := j.compileChecker(ctx, &checker); err != nil {
		return nil, err
	}
	checker.Stage, checker.Args = plan.Checking, []string{checkedDir + "input", checkedDir + "output", checkedDir + "expected"}
	return func(ctx context.Context, c *plan.Case, output string) (verdict, why string, _ error) {
		checker.Files = map[string][]byte{checker.Args[0]: c.Stdin, checker.Args[1]: []byte(output), checker.Args[2]: c.Expected}
		maps.Copy(checker.Files, job.Files)
		result, err := runner(ctx, checker, nil)
		result.Left.Close()
		switch isRejection := result.ExitCode == 1 || result.ExitCode == 2; {
		case succeeded(&result):
			return Accepted, "", nil
		case result.Status == run.StatusExited && isRejection && !neverBegan(&result):
			return WrongAnswer, "the checker rejects the output" + lastWords(&result), nil
		}
		return Inconclusive, "the checker failed: " + endOf(&result, "it") + lastWords(&result), err
	}, nil
}

// neverBegan is true of a script that its interpreter could not read, which also exits with 1 or 2.
func neverBegan(r *run.Result) bool {
	last := strings.TrimPrefix(lastWords(r), ": ")
	return strings.HasPrefix(r.Stderr.Text, `  File "`) || strings.HasPrefix(last, "ModuleNotFoundError: ")
}

func (j *Judge) compileChecker(ctx context.Context, checker *plan.Job) error {
	if language, _ := j.Supervisor.Planner.Languages.Lookup(checker.Language); !language.IsCompiled() {
		return nil
	}
	key := fmt.Sprintf("%q %q %q %q", checker.Language, checker.Code, checker.Env, checker.Files)
	if checker.Products = j.checkers.find(key); checker.Products != nil {
		return nil
	}
	result, err := j.compile(ctx, checker)
	if err != nil {
		return err
	} else if !succeeded(result) {
		return fault.Invalid("the checker does not compile: %s: %.1000s", endOf(result, "the compiler"), result.Stderr.Text)
	}
	if len(j.Supervisor.Planner.Spec.Volumes) == 0 { // or what it includes may change
		j.checkers.keep(key, checker.Products)
	}
	return nil
}

// checkers are those that have been compiled. They are the caller's own code, and many jobs have the same.
type checkers struct {
	mutex    sync.Mutex
	products map[string][]sandbox.File
	size     int
}

func (c *checkers) find(key string) []sandbox.File {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.products[key]
}

func (c *checkers) keep(key string, products []sandbox.File) {
	const room = 32 << 20
	size := len(key)
	for _, file := range products {
		size += len(file.Content)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.size += size; c.products == nil || c.size > room {
		c.products, c.size = map[string][]sandbox.File{}, size
	}
	c.products[key] = products
}
