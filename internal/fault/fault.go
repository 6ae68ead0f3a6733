// Package fault holds the kinds of error that end a run. Package jail documents them for its callers.
package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// The errors that need no detail.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
	ErrClosed        = errors.New("the pool or session is closed")
)

// A SpecError is a fault in what was asked for.
type SpecError struct{ Err error }

func (e *SpecError) Error() string { return e.Err.Error() }
func (e *SpecError) Unwrap() error { return e.Err }

// Invalid formats a SpecError.
func Invalid(format string, args ...any) error { return &SpecError{fmt.Errorf(format, args...)} }

// InSpec makes a SpecError of any error but nil.
func InSpec(err error) error {
	if err == nil {
		return nil
	}
	return &SpecError{err}
}

// Is reports whether err is, or wraps, an E.
func Is[E error](err error) bool {
	_, is := errors.AsType[E](err)
	return is
}

// A SetupError is a step of building the jail that failed.
type SetupError struct {
	Step  string
	Err   error
	Hints []string
}

func (e *SetupError) Error() string { return "cannot " + e.Step + ": " + e.Err.Error() }
func (e *SetupError) Unwrap() error { return e.Err }

// A DeniedError is the policy's refusal.
type DeniedError struct{ Reasons []string }

func (e *DeniedError) Error() string {
	if len(e.Reasons) == 0 {
		return "denied by policy"
	}
	return "denied by policy: " + strings.Join(e.Reasons, "; ")
}

// A CanceledError is the error of the caller's context, as opposed to a timeout of our own.
type CanceledError struct{ Err, Cause error }

// Canceled returns the error of a context that has ended.
func Canceled(ctx context.Context) error { return CanceledError{ctx.Err(), context.Cause(ctx)} }

func (e CanceledError) Error() string   { return "canceled: " + fmt.Sprint(e.Cause) }
func (e CanceledError) Unwrap() []error { return []error{e.Err, e.Cause} }
