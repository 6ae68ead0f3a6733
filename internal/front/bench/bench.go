// Package bench measures gojail beside the bare command and other sandboxes. Whatever is
// compared takes turns in one run, so that the ratios hold on a busy machine.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/jail"
)

// The limits of Options.
const (
	MaxRuns        = 1_000_000
	MaxConcurrency = 256
)

// Options say what to measure. Only Gojail is required.
type Options struct {
	Gojail   string   // the binary under test
	Baseline string   // another build of it, to compare
	Command  []string // it also runs with no jail at all
	Image    string
	Python   string

	Sections, Peers []string // nil is all; see Sections and Peers

	// Runs is how often the quick contenders run. With 0, each section also has a time budget.
	Runs        int
	Gap         time.Duration // before each timed run
	Concurrency int

	// Progress is told how much of a step is done, from 0 to 1.
	Progress func(step string, done float64)
}

type section struct {
	name    string
	measure func(*session, context.Context) error
}

func sections() []section {
	return []section{
		{"startup", (*session).measureStartup},
		{"phases", (*session).measurePhases},
		{"throughput", (*session).measureThroughput},
		{"memory", (*session).measureMemory},
		{"warm", (*session).measureWarm},
		{"keep-warm", (*session).measureKeptWarm},
		{"sessions", (*session).measureSessions},
		{"judging", (*session).measureJudging},
		{"compilers", (*session).measureCompilers},
		{"scaling", (*session).measureScaling},
	}
}

// Sections lists the parts of a report, in the order in which they are measured.
func Sections() (names []string) {
	for _, s := range sections() {
		names = append(names, s.name)
	}
	return names
}

// A session is one use of Run.
type session struct {
	Options
	dir    string // for everything that is written
	report Report
	field  []contender // see contenders
	undo   []func() error
}

// Run measures. It returns no figures if any run fails, and leaves nothing behind.
func Run(ctx context.Context, o Options) (_ Report, err error) {
	if err := o.complete(); err != nil {
		return Report{}, err
	}
	s := &session{Options: o}
	if s.dir, err = os.MkdirTemp("", "gojail-bench-"); err != nil {
		return Report{}, fmt.Errorf("cannot make a temporary directory: %w; set TMPDIR to a writable one", err)
	}
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			err = errors.Join(err, undo())
		}
		err = errors.Join(err, os.RemoveAll(s.dir))
	}()
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return Report{}, err
	}
	s.report = Report{Host: describeHost(), Command: o.Command, GapMS: milliseconds(o.Gap), Concurrency: o.Concurrency}
	for _, section := range sections() {
		if !chosen(o.Sections, section.name) {
			continue
		}
		if err := section.measure(s, ctx); err != nil {
			return Report{}, cmp.Or(ctx.Err(), err)
		}
	}
	return s.report, ctx.Err()
}

// complete checks the options and fills in the defaults.
func (o *Options) complete() error {
	switch {
	case o.Runs < 0 || o.Runs > MaxRuns:
		return fmt.Errorf("--runs must be from 1 to %d", MaxRuns)
	case o.Concurrency < 0 || o.Concurrency > MaxConcurrency:
		return fmt.Errorf("--concurrency must be from 1 to %d", MaxConcurrency)
	}
	if len(o.Command) == 0 {
		o.Command = []string{systemProgram("true")}
	}
	if o.Progress == nil {
		o.Progress = func(string, float64) {}
	}
	o.Concurrency = cmp.Or(o.Concurrency, min(runtime.NumCPU(), MaxConcurrency))
	return cmp.Or(checkNames("--only", o.Sections, Sections()), checkNames("--peers", o.Peers, append(Peers(), "none")))
}

func checkNames(flag string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: %.40q is unknown%s; choose from %s",
				flag, name, options.DidYouMean("", name, known), strings.Join(known, ", "))
		}
	}
	return nil
}

func chosen(list []string, name string) bool { return list == nil || slices.Contains(list, name) }

// python returns "" for a section that has to do without. It is the one behind any shim, which would add far more than a jail does.
func (s *session) python(section string) (string, error) {
	python, err := interp.Resolve(cmp.Or(s.Python, "python3"), interp.Caller{})
	if err != nil && s.Python != "" {
		return "", fmt.Errorf("--python: %w", err)
	} else if err != nil {
		s.skip(section, err)
	}
	return python.Path, nil
}

// systemProgram prefers /usr, which is all that the peers are shown.
func systemProgram(name string) string {
	if exists("/usr/bin/" + name) {
		return "/usr/bin/" + name
	}
	return "/bin/" + name
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// spec has every default on, and an audit log that is not the user's.
func (s *session) spec(command []string) jail.Spec {
	return jail.Spec{Command: command, Audit: filepath.Join(s.dir, "audit.jsonl")}
}

func (s *session) skip(name string, why error) {
	s.report.Skipped = append(s.report.Skipped, Skipped{name, why.Error()})
}

// succeeded turns any end of a jailed program but exit code 0 into an error.
func succeeded(result jail.Result, err error) error {
	if err != nil || result.Succeeded() {
		return err
	}
	return failure(cmp.Or(result.Message, fmt.Sprint("exit status ", result.ExitCode)), result.Stderr)
}

// failure adds the last thing that a program said to the way it ended.
func failure(end, stderr string) error {
	stderr = strings.TrimSpace(stderr)
	if stderr == "" {
		return errors.New(end)
	}
	return fmt.Errorf("%s: %.300s", end, strings.Join(lastLines(stderr, 3), "; "))
}

func lastLines(text string, n int) []string {
	lines := strings.Split(text, "\n")
	return lines[max(0, len(lines)-n):]
}
