package jail

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/diagnose"
)

var (
	// ErrNotFound means that the jail has no such program.
	ErrNotFound = errors.New("command not found")
	// ErrNotExecutable means that the program is there, but cannot be executed.
	ErrNotExecutable = errors.New("cannot execute")
	// ErrClosed means that the Pool or Session has been closed.
	ErrClosed = errors.New("the pool or session is closed")
)

// A SpecError is a fault in a Spec or a Job. Nothing ran.
type SpecError struct{ Err error }

func (e *SpecError) Error() string { return e.Err.Error() }
func (e *SpecError) Unwrap() error { return e.Err }

func invalid(format string, args ...any) error { return &SpecError{fmt.Errorf(format, args...)} }

// A SetupError means that a step of building the jail failed, so the program did not run.
type SetupError struct {
	Step  string // reads after "cannot"
	Err   error
	Hints []string // what would help on this host
}

func (e *SetupError) Error() string { return "cannot " + e.Step + ": " + e.Err.Error() }
func (e *SetupError) Unwrap() error { return e.Err }

// A DeniedError means that the policy refused the run.
type DeniedError struct{ Reasons []string }

func (e *DeniedError) Error() string {
	if len(e.Reasons) == 0 {
		return "denied by policy"
	}
	return "denied by policy: " + strings.Join(e.Reasons, "; ")
}

// An endedError carries the Result of the run that it ended.
type endedError struct {
	error
	result Result
}

func (e *endedError) Unwrap() error { return e.error }

// ResultOf returns the Result that goes with an error, such as one from Start or NewPool.
func ResultOf(err error) Result {
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.result
	}
	result := newResult()
	result.fail(err)
	return result
}

// publicError turns a back end's error into one of this package's.
func publicError(err error) error {
	step, ok := errors.AsType[*sandbox.StepError](err)
	switch {
	case !ok:
		return err
	case step.Step != sandbox.StepExecute:
		return &SetupError{Step: strings.TrimSpace(step.Step + " " + step.Object), Err: step.Err, Hints: diagnose.Hints(step)}
	case errors.Is(step.Err, syscall.ENOENT) || errors.Is(step.Err, syscall.ENOTDIR):
		return fmt.Errorf("%w: %s", ErrNotFound, step.Object)
	}
	return fmt.Errorf("%w %s: %w", ErrNotExecutable, step.Object, step.Err)
}
