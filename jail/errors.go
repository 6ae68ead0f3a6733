package jail

import (
	"errors"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/run"
)

var (
	// ErrNotFound means that the jail has no such program.
	ErrNotFound = fault.ErrNotFound
	// ErrNotExecutable means that the program is there, but cannot be executed.
	ErrNotExecutable = fault.ErrNotExecutable
	// ErrClosed means that the Pool or Session has been closed.
	ErrClosed = fault.ErrClosed
)

// A SpecError is a fault in a Spec or a Job. Nothing ran.
type SpecError struct{ Err error }

func (e *SpecError) Error() string { return e.Err.Error() }
func (e *SpecError) Unwrap() error { return e.Err }

// A SetupError means that a step of building the jail failed, so the program did not run.
type SetupError struct {
	Step  string // reads after "cannot"
	Err   error
	Hints []string // what would help on this host
}

func (e *SetupError) Error() string { return (*fault.SetupError)(e).Error() }
func (e *SetupError) Unwrap() error { return e.Err }

// A DeniedError means that the policy refused the run.
type DeniedError struct{ Reasons []string }

func (e *DeniedError) Error() string { return (*fault.DeniedError)(e).Error() }

// ResultOf returns the Result that goes with an error, such as one from Start or NewPool.
func ResultOf(err error) Result {
	if own, ok := errors.AsType[*SetupError](err); ok && !fault.Is[*fault.SetupError](err) {
		err = sameAs{err, (*fault.SetupError)(own)}
	} else if own, ok := errors.AsType[*DeniedError](err); ok && !fault.Is[*fault.DeniedError](err) {
		err = sameAs{err, (*fault.DeniedError)(own)}
	}
	return publicResult(run.ResultOf(err))
}
