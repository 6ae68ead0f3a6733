// Package jail runs hostile code in a Linux jail, in a few milliseconds.
//
//	result, err := jail.Run(ctx, jail.Spec{Command: []string{"python3", "-c", "print(6 * 7)"}})
//
// The program gets fresh namespaces, a read-only minimal root, a seccomp allowlist, no
// privileges, no network, a clean environment, and limits on memory, processes, CPU and
// time. A [Spec] changes that, and the [Result] says what ended the run. A [Pool] has jails
// ready for many jobs; a [Session] is one jail that lasts for many steps.
//
// Everything is safe for concurrent use. A jail's init is the calling program's own binary,
// executed again; importing this package is all that takes, with or without cgo.
package jail

import (
	"context"
	"errors"
	"maps"
	"os"
	"syscall"

	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// Run runs a program to its end. The Result is always filled in. The error is nil if the
// program ran and ended, however badly; otherwise it is a *SpecError, a *SetupError, a
// *DeniedError, ErrNotFound, ErrNotExecutable, the context's error or a failure to deliver
// the outcome, to be examined with errors.Is and errors.As.
func Run(ctx context.Context, spec Spec) (Result, error) {
	_, finish, err := judge.StartAlone(ctx, spec.internal())
	if err != nil {
		return public(run.Refuse(err))
	}
	return public(finish())
}

// A Process is a program that is running in a jail.
type Process struct {
	run    *run.Run
	ports  map[int]int
	done   chan struct{}
	result Result
	err    error
}

// Start builds a jail and starts the program in it. The limits hold, and the jail is
// removed when the program ends, whether or not Wait is called. Canceling ctx kills it.
// That the program cannot be executed, or compiled, shows in Wait. A run with Cases or Tests takes no Signal.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	r, finish, err := judge.StartAlone(ctx, spec.internal())
	if err != nil {
		return nil, publicError(err)
	}
	p := &Process{run: r, done: make(chan struct{})}
	if r != nil {
		p.ports = maps.Clone(r.Result.Ports)
	}
	go func() {
		pid1.ReserveStack()
		defer close(p.done)
		p.result, p.err = public(finish())
	}()
	return p, nil
}

// startJob returns once a job's program runs, or the job has ended without one.
func startJob(runJob func(run.Started) (run.Result, error)) (*Process, error) {
	p, started := &Process{done: make(chan struct{})}, make(chan struct{})
	go func() {
		defer close(p.done)
		p.result, p.err = public(runJob(func(r *run.Run) {
			p.run, p.ports = r, maps.Clone(r.Result.Ports)
			close(started)
		}))
	}()
	select {
	case <-started:
	case <-p.done:
		if p.run == nil && p.err != nil {
			return nil, p.err
		}
	}
	return p, nil
}

// Ports is Result.Ports, while the program runs.
func (p *Process) Ports() map[int]int { return p.ports }

// Signal sends a signal to the program; SIGINT goes to its whole process group, as from a
// terminal. Once the program has ended, the error is os.ErrProcessDone.
func (p *Process) Signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if !ok {
		return errors.New("not a signal of this system")
	}
	select {
	case <-p.done: // a session's interpreter has gone on to other steps
		return os.ErrProcessDone
	default:
	}
	if p.run == nil {
		return os.ErrProcessDone
	}
	return p.run.Signal(number)
}

// Wait waits for the run to end, and returns what Run would.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return p.result, p.err
}
