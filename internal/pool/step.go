package pool

import (
	"errors"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
)

const (
	// interruptGrace is how long a step has to stop, after each of two interrupts.
	interruptGrace = 750 * time.Millisecond
	// memoryCheck is how often a step is asked whether the kernel has killed one of its processes.
	memoryCheck = 100 * time.Millisecond
)

// A step is a sandbox.Process that lives in a session's interpreter. It runs during Wait, and
// killing it is an interrupt.
type step struct {
	sandbox.Process // the interpreter's
	python          *sessionPython
	pauses          *pauses
	limits          sandbox.Limits
	request         pyhost.Step
	before          sandbox.Usage
	stop            chan sandbox.End

	replied  chan struct{}
	reply    pyhost.Reply
	err      error // of the channel
	wasFatal bool  // the interpreter did not outlive it
}

func (w *workspace) newStep(limits sandbox.Limits, request pyhost.Step, before sandbox.Usage) *step {
	process := w.python.process
	request.Mark = process.NextPart()
	return &step{
		Process: process, python: w.python, pauses: &w.pauses, limits: limits, request: request, before: before,
		stop: make(chan sandbox.End, 1), replied: make(chan struct{}),
	}
}

func (s *step) Close() {}

func (s *step) Kill(end sandbox.End) {
	select {
	case s.stop <- end:
	default: // the first reason stands
	}
}

func (s *step) Usage() sandbox.Usage { return s.ownPart(s.python.process.Usage()) }

// ownPart leaves out of the interpreter's usage what earlier steps have been told.
func (s *step) ownPart(usage sandbox.Usage) sandbox.Usage {
	told := s.python.usage
	usage.CPU -= s.before.CPU
	usage.Unrouted -= s.before.Unrouted
	usage.Refused -= s.before.Refused
	usage.DeniedSyscalls = usage.DeniedSyscalls[min(len(told.DeniedSyscalls), len(usage.DeniedSyscalls)):]
	usage.HitPidsLimit = usage.HitPidsLimit && !told.HitPidsLimit
	return usage
}

func (s *step) Wait() sandbox.Outcome {
	python, timeout, begun := s.python, s.limits.Timeout, time.Now()
	s.pauses.after(s, timeout)
	s.SetForeground(true)
	defer s.SetForeground(false)
	go func() {
		defer close(s.replied)
		s.reply, s.err = python.channel.Run(s.request)
	}()
	end, demand := s.watch()
	switch {
	case end == sandbox.Finished:
	// In the second case gojail was stopped, and the grace is over too.
	case end == sandbox.OutOfMemory, timeout > 0 && time.Since(begun) > timeout+2*interruptGrace:
		python.process.Kill(end)
	default:
		s.interrupt(end)
	}
	s.awaitReply()
	if end != sandbox.Finished {
		s.KillPart()
	}
	s.pauses.after(s, 0)

	outcome := sandbox.Outcome{End: end, Status: syscall.WaitStatus(s.reply.ExitCode) << 8, Usage: python.process.Usage()}
	s.wasFatal = s.err != nil || outcome.OutOfMemory
	if s.wasFatal {
		outcome = python.lastWords(end, s.err)
	}
	outcome.Wall = time.Since(begun)
	outcome.Usage, python.usage = s.ownPart(outcome.Usage), outcome.Usage
	outcome.CPUWait = demand.Unmet(&outcome, s.limits)
	return outcome
}

// awaitReply does not wait for a channel that a fork of the dead interpreter keeps open.
func (s *step) awaitReply() {
	select {
	case <-s.replied:
	case <-s.python.dead:
		_ = s.Streams().Channel.SetDeadline(time.Now().Add(sandbox.CheckInterval))
		<-s.replied
	}
}

// watch returns Finished, or the reason to stop the step.
func (s *step) watch() (sandbox.End, sandbox.Demand) {
	end, checked := sandbox.Finished, time.Now()
	demand := sandbox.Watch(s, s.limits, 0, func(wait time.Duration) bool {
		select {
		case <-s.replied:
		case <-s.python.dead:
		case end = <-s.stop:
		case <-time.After(min(wait, memoryCheck)):
			if time.Since(checked) < memoryCheck {
				return false
			} else if checked = time.Now(); !s.Usage().OutOfMemory {
				return false
			}
			end = sandbox.OutOfMemory
		}
		return true
	})
	// It may have ended in time, while gojail was stopped.
	if end == sandbox.Timeout && s.pauses.isPaused() && s.repliesInTime() {
		return sandbox.Finished, demand
	}
	return end, demand
}

func (s *step) repliesInTime() bool {
	select {
	case <-s.replied:
		return true
	case <-s.python.dead:
		return true
	case <-time.After(interruptGrace):
		return false
	}
}

// interrupt asks twice, since the first signal may come before the step has begun, and then kills.
func (s *step) interrupt(end sandbox.End) {
	for attempt := range 2 {
		_ = s.Signal(syscall.SIGINT) // if it is dead, replied says so
		if attempt == 0 {
			s.pauses.after(s, 2*interruptGrace)
		}
		if s.repliesInTime() {
			return
		}
	}
	s.python.process.Kill(end)
}

// lastWords is the outcome of a step during which the channel broke or memory ran out. A
// dying interpreter closes its channel just before the kernel can say why.
func (p *sessionPython) lastWords(end sandbox.End, err error) sandbox.Outcome {
	if errors.Is(err, pyhost.ErrGone) {
		select {
		case <-p.dead:
		case <-time.After(interruptGrace):
			err = errors.New("the step closed the session's channel")
		}
	}
	p.kill()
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
