package gvisor

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A box implements sandbox.Box. It takes one process.
type box struct {
	backend *Backend
	plan    *sandbox.Plan
	pipes   *stdio.Pipes
	streams []int // their other ends, until Start, which may have to boot again
	guest   *guest

	limits  sandbox.Limits
	begun   time.Time
	bootCPU time.Duration

	signaling   sync.Mutex
	undelivered int // scripts that the signaller has yet to answer for
	isOver      atomic.Bool
}

func (b *box) Ready(ctx context.Context) error {
	// Late, since a booting gVisor stops processes of its own on purpose.
	defer time.AfterFunc(10*sandbox.Stalled, b.guest.outer.Resume).Stop()
	return b.guest.setUp(ctx, b.guest.awaitReady)
}

func (b *box) Start(ctx context.Context, program *sandbox.Program) (sandbox.Process, error) {
	if b.streams == nil {
		return nil, sandbox.ErrOneProcess
	}
	streams := b.streams
	b.streams, b.limits = nil, program.Limits
	defer b.pipes.Release()
	if outerLimits(b.limits) != outerLimits(b.plan.Limits) { // those of a running one are fixed
		tighter, err := b.backend.boot(ctx, b.plan, b.limits, streams)
		if err != nil {
			return nil, err
		}
		b.guest.close()
		b.guest = tighter
	}
	g := b.guest
	if g.pid != 0 { // it has been waiting, and someone may have stopped it
		defer time.AfterFunc(sandbox.Stalled, g.outer.Resume).Stop()
	}
	err := g.setUp(ctx, func() error {
		if err := g.awaitReady(); err != nil {
			return err
		}
		b.bootCPU = g.runsc.Usage().CPU
		const ours = 2 // init and the signaller count as the user that they were born as
		if err := g.control.Send(g.walls.Launch(program, program.Limits.Pids+ours)...); err != nil {
			return err
		}
		return g.control.Await(pid1.Started)
	})
	if err != nil {
		return nil, err
	}
	b.begun = time.Now()
	return process{b}, nil
}

func (b *box) Nest(context.Context, *sandbox.Plan, sandbox.Forker) (sandbox.Box, error) {
	return nil, errors.ErrUnsupported
}

func (b *box) Lend(func(sandbox.Loan) error) error { return errors.ErrUnsupported }

func (b *box) Dial(context.Context, int) (sandbox.Conn, error) { return nil, errors.ErrUnsupported }

func (b *box) Files() harvest.Access              { return b.guest.outer.Files() }
func (b *box) Listen() (listener, table *os.File) { return nil, nil }
func (b *box) Kill()                              { b.guest.outer.Kill() }
func (b *box) IsOver() bool                       { return b.isOver.Load() }

// A process is a box that has been started.
type process struct{ *box }

func (p process) Streams() *stdio.Pipes     { return p.pipes }
func (p process) Kill(end sandbox.End)      { p.guest.runsc.Kill(end) }
func (p process) Threads() []sandbox.Thread { return p.guest.runsc.Threads() }
func (process) SetForeground(bool)          {}
func (process) NextPart() int64             { return 0 }
func (process) KillPart()                   {}
func (process) Lingers() bool               { return false }

func (b *box) Wait() sandbox.Outcome {
	g, started := b.guest, b.guest.control.Last
	var err error
	demand := sandbox.Watch(process{b}, b.limits, sandbox.DeadlineGrace, func(wait time.Duration) (over bool) {
		over, err = g.control.AwaitEnd(wait)
		return over
	})
	b.isOver.Store(true)
	outcome := sandbox.Outcome{Wall: time.Since(b.begun)}
	switch {
	case err == nil:
		outcome = g.control.Outcome(started)
	case errors.Is(err, sandbox.ErrLost):
		err = g.explainLoss()
	}
	switch runsc := g.stop(sandbox.Failed); {
	case err == nil && runsc.End != sandbox.OutOfMemory:
	case runsc.End == sandbox.Finished || runsc.End == sandbox.Failed: // gVisor's end is not the program's
		outcome.End, outcome.Err = sandbox.Failed, err
	default:
		outcome.End = runsc.End
	}
	outcome.Usage = b.Usage()
	outcome.CPUWait = demand.Unmet(&outcome, b.limits)
	return outcome
}

// Usage counts what gVisor does for the program, but not the time that it took to boot.
func (b *box) Usage() sandbox.Usage {
	usage := b.guest.runsc.Usage()
	usage.CPU = max(usage.CPU-b.bootCPU, 0)
	// That limit is gVisor's RLIMIT_NPROC: a cgroup sees only gVisor's threads.
	usage.HitPidsLimit, usage.EnforcedBy.Pids = false, "fallback"
	return usage
}

func (b *box) Close() {
	b.pipes.Close()
	b.guest.close()
}
