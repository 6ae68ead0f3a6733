package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/diagnose"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/units"
)

const (
	exitTimeout  = 124
	exitFailure  = 125
	exitRefused  = 126
	exitNotFound = 127
	exitSignaled = 128
	exitKilled   = exitSignaled + int(syscall.SIGKILL)
)

// The statuses, which package jail documents.
const (
	StatusExited       = "exited"
	StatusSignaled     = "signaled"
	StatusTimeout      = "timeout"
	StatusCPULimit     = "cpu_limit"
	StatusOutOfMemory  = "out_of_memory"
	StatusDenied       = "denied"
	StatusCanceled     = "canceled"
	StatusError        = "error"
	StatusCompileError = "compile_error"
	StatusSkipped      = "skipped"
)

func (r *Result) conclude(status string, exitCode int, format string, args ...any) {
	r.Status, r.ExitCode, r.Message = status, exitCode, printable.Line(fmt.Sprintf(format, args...))
}

// Fail concludes a run that an error ended.
func (r *Result) Fail(err error) {
	status, exitCode := StatusError, exitFailure
	switch {
	case fault.Is[*fault.DeniedError](err):
		status, exitCode = StatusDenied, exitRefused
	case fault.Is[fault.CanceledError](err):
		status, exitCode = StatusCanceled, exitKilled
	case errors.Is(err, fault.ErrNotFound):
		exitCode = exitNotFound
	case errors.Is(err, fault.ErrNotExecutable):
		exitCode = exitRefused
	}
	r.conclude(status, exitCode, "%v", err)
	if setup, ok := errors.AsType[*fault.SetupError](err); ok {
		r.Hints = append(r.Hints, setup.Hints...)
	}
}

// asFault turns a back end's error into one for the caller.
func asFault(err error) error {
	step, ok := errors.AsType[*sandbox.StepError](err)
	switch {
	case !ok:
		return err
	case step.Step != sandbox.StepExecute:
		name := strings.TrimSpace(step.Step + " " + step.Object)
		return &fault.SetupError{Step: name, Err: step.Err, Hints: diagnose.Hints(step)}
	case errors.Is(step.Err, syscall.ENOENT) || errors.Is(step.Err, syscall.ENOTDIR):
		return fmt.Errorf("%w: %s", fault.ErrNotFound, step.Object)
	}
	return fmt.Errorf("%w %s: %w", fault.ErrNotExecutable, step.Object, step.Err)
}

// withRemedy says how to get a language's missing program.
func (r *Run) withRemedy(err error) error {
	if language := r.plan.Language; errors.Is(err, fault.ErrNotFound) && language != nil && language.Install != "" && !r.plan.RunsProduct {
		return fmt.Errorf("%w; for code in %s, %s", err, language.Name, language.Install)
	}
	return err
}

// blameJob rewords the failures that are no fault of the host's.
func (r *Run) blameJob(err error) error {
	step, _ := errors.AsType[*sandbox.StepError](err)
	switch {
	case errors.Is(err, sandbox.ErrFull):
		return fault.Invalid("%w: end a background step, or raise that", err)
	case step == nil:
	case step.Step == sandbox.StepEnterDirectory && (r.plan.Job.Workdir != "" || r.plan.Box.Lasting):
		return fault.Invalid("the workdir %s cannot be entered: %w; give a directory that the jail has", step.Object, step.Err)
	case step.Step == sandbox.StepWrite && r.plan.Box.Lasting:
		home := r.plan.Box.Root.Parent(step.Object)
		return fault.Invalid("cannot save the step's code: %w (a command needs no room)", harvest.ExplainFull(*home, step.Err))
	}
	return err
}

// Fail ends and records a run whose program never started.
func (r *Run) Fail(ctx context.Context, err error) (Result, error) {
	if ctx.Err() != nil {
		err = fault.Canceled(ctx)
	}
	err = r.withRemedy(asFault(r.blameJob(err)))
	r.Result.Fail(err)
	if errors.Is(err, sandbox.ErrOutOfMemory) {
		r.concludeOutOfMemory(true)
	}
	return r.end(err)
}

// judge concludes a run from the kernel's account of it.
func (r *Run) judge(ctx context.Context, outcome sandbox.Outcome) (err error) {
	result, limits := &r.Result, r.plan.Job.Limits
	result.Usage.WallMS, result.Usage.CPUMS = milliseconds(outcome.Wall), milliseconds(outcome.CPU)
	result.Usage.PeakMemoryBytes, result.DeniedSyscalls = outcome.PeakMemory, outcome.DeniedSyscalls
	result.Usage.CPUWaitMS = milliseconds(outcome.CPUWait)
	enforced := outcome.EnforcedBy
	result.EnforcedBy = audit.EnforcedBy{Memory: enforced.Memory, Pids: enforced.Pids, CPU: enforced.CPU}
	if enforced.Warning != "" {
		result.Warn("%s", enforced.Warning)
	}
	switch outcome.End {
	case sandbox.Finished:
		result.Status, result.ExitCode = StatusExited, outcome.Status.ExitStatus()
		if signal := outcome.Status.Signal(); outcome.Status.Signaled() {
			result.Signal = cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
			result.conclude(StatusSignaled, exitSignaled+int(signal), "the program was ended by %s (%v)", result.Signal, signal)
		}
	case sandbox.Timeout:
		// A session's steps wait for each other, and a flood of output makes the supervisor a rival.
		isOwnDoing := r.plan.Box.Lasting || r.plan.Job.Link != nil || r.streams.isCut(0) || r.streams.isCut(1)
		result.conclude(StatusTimeout, exitTimeout, "timeout: the program passed its %v limit", limits.Timeout)
		r.hintToRaise("timeout", 2*limits.Timeout, limits.Timeout != r.planner.Spec.Limits.Timeout)
		if !isOwnDoing {
			result.NoteStarvation(outcome.CPUWait, limits.Timeout)
		}
	case sandbox.CPULimit:
		result.conclude(StatusCPULimit, exitKilled, "out of CPU time: the program passed its %v limit", limits.CPUTime)
		r.hintToRaise("cpu-time", 2*limits.CPUTime, limits.CPUTime != r.planner.Spec.Limits.CPUTime)
	case sandbox.OutOfMemory:
		r.concludeOutOfMemory(outcome.OutOfMemory)
	case sandbox.Canceled:
		err = fault.Canceled(ctx)
		result.Fail(err)
	default:
		err = r.withRemedy(asFault(outcome.Err))
		if errors.Is(err, sandbox.ErrLost) {
			err = fmt.Errorf("the program's end is unknown: %w", sandbox.ErrLost)
		}
		result.Fail(err)
	}
	return err
}

// NoteStarvation puts a timeout down to the host's load, if the program has waited for so much of it.
func (r *Result) NoteStarvation(wait, timeout time.Duration) {
	if r.Starved = wait > timeout/4; r.Starved {
		r.Message += fmt.Sprintf(", but spent %v of that waiting for a processor", min(wait, timeout).Round(time.Millisecond))
		r.Hint("the host was busy, so first run it again with less beside it: "+
			"the --jobs of all pools together should not pass the %d processors", runtime.NumCPU())
	}
}

// concludeOutOfMemory is told whether it was the kernel that killed.
func (r *Run) concludeOutOfMemory(byKernel bool) {
	limit := r.plan.Job.Limits.Memory
	r.Result.conclude(StatusOutOfMemory, exitKilled, "out of memory: the program passed its %s limit",
		units.FormatSize(limit))
	peak := r.Result.Usage.PeakMemoryBytes
	if whole := r.planner.Spec.Limits.Memory; r.plan.Box.Lasting && (limit == whole || peak < limit/2) {
		r.Result.Message = "out of memory: the session passed its " + units.FormatSize(whole) + " limit"
		r.Result.Hint("its files and all its processes count together: remove some with rm, end some, or raise it with --memory %s",
			units.FlagSize(2*whole))
		return
	}
	if r.Result.IsHostsFault = byKernel && peak > 0 && peak < limit/2; r.Result.IsHostsFault {
		r.Result.Message = "out of memory: the host, or a cgroup above the jail, " +
			"ran out before the program reached its " + units.FormatSize(limit) + " limit"
		return
	}
	r.hintToRaise("memory", units.FlagSize(2*limit), limit != r.planner.Spec.Limits.Memory)
}

func (r *Run) hintToRaise(flag string, to any, jobsOwn bool) {
	if r.plan.Job.Stage == plan.Compiling {
		flag = "compile-" + flag
	}
	if jobsOwn {
		r.Result.Hint("raise %s in the job's own limits, up to what --%s allows", flag, flag)
	} else {
		r.Result.Hint("raise it with --%s %v", flag, to)
	}
}
