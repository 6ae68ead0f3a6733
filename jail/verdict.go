package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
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

func newResult() Result {
	const leadingDigit = 1 << 63 // keeps the length fixed
	id := strconv.FormatUint(rand.Uint64()|leadingDigit, 16) + strconv.FormatUint(rand.Uint64()|leadingDigit, 16)
	return Result{RunID: id[1:11] + id[17:27], EnforcedBy: EnforcedBy{"none", "none", "none"}}
}

func (r *Result) conclude(status Status, exitCode int, format string, args ...any) {
	r.Status, r.ExitCode, r.Message = status, exitCode, printable.Line(fmt.Sprintf(format, args...))
}

func (r *Result) hint(format string, args ...any) {
	r.Hints = append(r.Hints, printable.Line(fmt.Sprintf(format, args...)))
}

// fail concludes a run that an error ended.
func (r *Result) fail(err error) {
	status, exitCode := StatusError, exitFailure
	_, denied := errors.AsType[*DeniedError](err)
	_, canceled := errors.AsType[canceledError](err)
	switch {
	case denied:
		status, exitCode = StatusDenied, exitRefused
	case canceled:
		status, exitCode = StatusCanceled, exitKilled
	case errors.Is(err, ErrNotFound):
		exitCode = exitNotFound
	case errors.Is(err, ErrNotExecutable):
		exitCode = exitRefused
	}
	r.conclude(status, exitCode, "%v", err)
	if setup, ok := errors.AsType[*SetupError](err); ok {
		r.Hints = append(r.Hints, setup.Hints...)
	}
}

// A canceledError is the error of the caller's context, as opposed to a timeout of our own.
type canceledError struct{ err, cause error }

func canceled(ctx context.Context) error { return canceledError{ctx.Err(), context.Cause(ctx)} }

func (e canceledError) Error() string   { return "canceled: " + fmt.Sprint(e.cause) }
func (e canceledError) Unwrap() []error { return []error{e.err, e.cause} }

// failure concludes a run whose program never started, and returns the error for the caller.
func (r *run) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = canceled(ctx)
	}
	err = publicError(err)
	r.result.fail(err)
	if errors.Is(err, sandbox.ErrOutOfMemory) {
		r.concludeOutOfMemory()
	}
	return err
}

// judge concludes a run from the kernel's account of it.
func (r *run) judge(ctx context.Context, outcome sandbox.Outcome) (err error) {
	result, limits := &r.result, r.job.Limits
	result.Usage.WallMS, result.Usage.CPUMS = milliseconds(outcome.Wall), milliseconds(outcome.CPU)
	result.Usage.PeakMemoryBytes, result.DeniedSyscalls = outcome.PeakMemory, outcome.DeniedSyscalls
	enforced := r.cell.Handles().Enforcement
	result.EnforcedBy = EnforcedBy{enforced.Memory, enforced.Pids, enforced.CPU}
	if enforced.Warning != "" {
		result.warn("%s", enforced.Warning)
	}
	switch outcome.End {
	case sandbox.Finished:
		result.Status, result.ExitCode = StatusExited, outcome.Status.ExitStatus()
		if signal := outcome.Status.Signal(); outcome.Status.Signaled() {
			result.Signal = cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
			result.conclude(StatusSignaled, exitSignaled+int(signal), "the program was ended by %s (%v)", result.Signal, signal)
		}
	case sandbox.Timeout:
		result.conclude(StatusTimeout, exitTimeout, "timeout: the program passed its %v limit", limits.Timeout)
		r.hintToRaise("timeout", 2*limits.Timeout, limits.Timeout != r.spec.Limits.Timeout)
	case sandbox.CPULimit:
		result.conclude(StatusCPULimit, exitKilled, "out of CPU time: the program passed its %v limit", limits.CPUTime)
		r.hintToRaise("cpu-time", 2*limits.CPUTime, limits.CPUTime != r.spec.Limits.CPUTime)
	case sandbox.OutOfMemory:
		r.concludeOutOfMemory()
	case sandbox.Canceled:
		err = canceled(ctx)
		result.fail(err)
	default:
		if err = publicError(outcome.Err); errors.Is(err, sandbox.ErrLost) {
			err = fmt.Errorf("the program's end is unknown: %w", sandbox.ErrLost)
		}
		result.fail(err)
	}
	return err
}

func (r *run) concludeOutOfMemory() {
	limit := r.job.Limits.Memory
	r.result.conclude(StatusOutOfMemory, exitKilled, "out of memory: the program passed its %s limit", units.FormatSize(limit))
	if peak := r.result.Usage.PeakMemoryBytes; peak > 0 && peak < limit/2 && r.result.EnforcedBy.Memory == "cgroup1" {
		r.result.Message = "out of memory: the host, or a cgroup above the jail, ran out before the program reached its " + units.FormatSize(limit) + " limit"
		return
	}
	r.hintToRaise("memory", units.FlagSize(2*limit), limit != r.spec.Limits.Memory)
}

func (r *run) hintToRaise(flag string, to any, jobsOwn bool) {
	if jobsOwn {
		r.result.hint("raise %s in the job's own limits, up to what --%s allows", flag, flag)
	} else {
		r.result.hint("raise it with --%s %v", flag, to)
	}
}
