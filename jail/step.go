package jail

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
)

const (
	// interruptGrace is how long a step has to stop, after each of two interrupts.
	interruptGrace = 750 * time.Millisecond
	cpuTimeCheck   = 10 * time.Millisecond
	// lateness is how far the supervisor may be behind a step's deadline before the jail pauses itself.
	lateness = 100 * time.Millisecond
)

// execute runs one step within its limits, and reports whether the interpreter outlived it.
func (p *livePython) execute(ctx context.Context, limits Limits, step pyhost.Step) (outcome sandbox.Outcome, value string, alive bool) {
	before, begun := p.cell.Usage(), time.Now()
	timeout := limits.forSandbox().Timeout
	if timeout > 0 {
		p.pauseAfter(timeout + lateness)
	}
	var reply pyhost.Reply
	var err error
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		reply, err = p.channel.Run(step)
	}()
	end := p.watch(ctx, limits, before.CPU, replied)
	switch {
	case end == sandbox.Finished:
	case timeout > 0 && time.Since(begun) > timeout+2*interruptGrace: // gojail was stopped, and the grace is over too
		p.cell.Kill(end)
	default:
		p.interrupt(end, replied)
	}
	<-replied
	p.pauseAfter(0)

	outcome = sandbox.Outcome{End: end, Status: syscall.WaitStatus(reply.ExitCode) << 8, Usage: p.cell.Usage()}
	if alive = err == nil && !outcome.OutOfMemory; !alive {
		outcome = p.lastWords(end, err)
	}
	outcome.Wall = time.Since(begun)
	total := outcome.Usage
	outcome.CPU -= before.CPU
	outcome.DeniedSyscalls = total.DeniedSyscalls[min(len(p.usage.DeniedSyscalls), len(total.DeniedSyscalls)):]
	outcome.HitPidsLimit = total.HitPidsLimit && !p.usage.HitPidsLimit
	p.usage = total
	return outcome, reply.Value, alive
}

// watch returns Finished, or the reason to stop the step.
func (p *livePython) watch(ctx context.Context, limits Limits, cpuBefore time.Duration, replied <-chan struct{}) sandbox.End {
	var deadline, check <-chan time.Time
	if limits.Timeout > 0 {
		deadline = time.After(limits.Timeout)
	}
	if limits.CPUTime > 0 {
		check = time.Tick(cpuTimeCheck)
	}
	for {
		select {
		case <-replied:
			return sandbox.Finished
		case <-deadline:
			return p.timedOut(replied)
		case <-ctx.Done():
			return sandbox.Canceled
		case <-check:
			if p.cell.Usage().CPU-cpuBefore >= limits.CPUTime {
				return sandbox.CPULimit
			}
		}
	}
}

// timedOut first reads what a paused step has said: it may have ended in time, while gojail was stopped.
func (p *livePython) timedOut(replied <-chan struct{}) sandbox.End {
	if p.paused() {
		select {
		case <-replied:
			return sandbox.Finished
		case <-time.After(interruptGrace):
		}
	}
	return sandbox.Timeout
}

// pauseAfter has the jail run for d, or on and on if that is 0. A pause, unlike a kill, costs
// nothing if the step turns out to have ended.
func (p *livePython) pauseAfter(d time.Duration) {
	var next time.Time
	if d > 0 {
		next = time.Now().Add(d)
	} else if p.pauseAt.IsZero() {
		return
	}
	p.cell.PauseAfter(d)
	if p.paused() {
		p.cell.Resume()
	}
	p.pauseAt = next
}

func (p *livePython) paused() bool { return !p.pauseAt.IsZero() && !time.Now().Before(p.pauseAt) }

// interrupt asks twice, since the first signal may come before the step has begun, and then kills.
func (p *livePython) interrupt(end sandbox.End, replied <-chan struct{}) {
	for attempt := range 2 {
		_ = p.cell.Signal(syscall.SIGINT) // if it is dead, replied says so
		if attempt == 0 {
			p.pauseAfter(2*interruptGrace + lateness)
		}
		select {
		case <-replied:
			return
		case <-time.After(interruptGrace):
		}
	}
	p.cell.Kill(end)
}

// lastWords is the outcome of a step during which the channel broke or memory ran out. A
// dying interpreter closes its channel just before the kernel can say why.
func (p *livePython) lastWords(end sandbox.End, err error) sandbox.Outcome {
	if errors.Is(err, pyhost.ErrGone) {
		select {
		case <-p.dead:
		case <-time.After(interruptGrace):
			err = errors.New("the step closed the session's channel")
		}
	}
	p.cell.Kill(sandbox.Canceled)
	<-p.dead
	outcome := p.outcome
	switch {
	case outcome.End == sandbox.OutOfMemory:
	case end != sandbox.Finished:
		outcome.End = end
	case outcome.End == sandbox.Canceled:
		outcome.End, outcome.Err = sandbox.Failed, err
	}
	return outcome
}
