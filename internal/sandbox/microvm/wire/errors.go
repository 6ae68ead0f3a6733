package wire

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gojail/gojail/internal/sandbox"
)

// An Error is one of the guest's, with what the supervisor tells errors apart by.
type Error struct {
	Step, Object string // of a sandbox.StepError
	Text         string
	Errno        syscall.Errno

	IsOutOfMemory, IsFull bool
}

// ErrorOf returns nil for nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{IsOutOfMemory: errors.Is(err, sandbox.ErrOutOfMemory), IsFull: errors.Is(err, sandbox.ErrFull)}
	if step, ok := errors.AsType[*sandbox.StepError](err); ok {
		e.Step, e.Object, err = step.Step, clip(step.Object), step.Err
	}
	e.Text = clip(err.Error())
	e.Errno, _ = errors.AsType[syscall.Errno](err)
	return e
}

func clip(text string) string { return fmt.Sprintf("%.2000s", text) }

// Err undoes ErrorOf. It is never sandbox.ErrLost, by which a guest could have its job run again.
func (e *Error) Err() error {
	var err error
	switch {
	case e == nil:
		return nil
	case e.IsOutOfMemory:
		return sandbox.ErrOutOfMemory
	case e.IsFull:
		return sandbox.ErrFull
	case e.Errno != 0:
		err = worded{clip(e.Text), e.Errno}
	default:
		err = errors.New(clip(e.Text))
	}
	if e.Step != "" {
		return &sandbox.StepError{Step: clip(e.Step), Object: clip(e.Object), Err: err}
	}
	return err
}

type worded struct {
	text  string
	errno syscall.Errno
}

func (w worded) Error() string { return w.text }
func (w worded) Unwrap() error { return w.errno }
