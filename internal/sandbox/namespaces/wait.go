package namespaces

import (
	"sync"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
)

func (p *process) Wait() sandbox.Outcome {
	b, started := p.box, p.control.Last
	demand, err := p.watch()
	report, outcome := p.control.Last, p.control.Outcome(started)
	if err != nil {
		outcome = sandbox.Outcome{Wall: time.Since(p.begun)}
		p.Kill(sandbox.Failed)
	}
	if err != nil && b.session == nil {
		b.Kill()
	}
	b.mutex.Lock()
	p.sampled.CPU = max(p.sampled.CPU, time.Duration(report.CPUMicros)*time.Microsecond)
	p.sampled.PeakMemory = max(p.sampled.PeakMemory, report.MaxRSSKiB<<10)
	killedFor := p.killedFor
	b.mutex.Unlock()
	outcome.Usage = p.usage(outcome.End != sandbox.Finished || outcome.Status != 0)
	outcome.CPUWait = demand.Unmet(&outcome, p.limits)

	switch {
	case outcome.OutOfMemory:
		outcome.End = sandbox.OutOfMemory
		if b.session != nil { // the kernel may have taken only one of its processes
			p.Kill(sandbox.OutOfMemory)
		}
	case err != nil && killedFor == sandbox.Failed:
		outcome.End, outcome.Err = sandbox.Failed, err
	case err != nil || killedFor != 0 && outcome.Status.Signal() == syscall.SIGKILL:
		outcome.End = killedFor
	}
	if b.session != nil {
		p.SetForeground(false)
	}
	return outcome
}

// watch waits for init's last report, and kills the process when it passes a limit that the kernel does not enforce.
func (p *process) watch() (demand sandbox.Demand, err error) {
	grace := sandbox.DeadlineGrace
	if p.box.plan.Lasting {
		grace = 0
	}
	stopEvents := func() {}
	defer func() { stopEvents() }()
	hasOOMEvents := sync.OnceValue(func() bool {
		stop, err := p.group.OnOOM(func() { p.Kill(sandbox.OutOfMemory) })
		if err == nil {
			stopEvents = stop
		}
		return err == nil
	})
	untilCheck := sandbox.CheckInterval
	demand = sandbox.Watch(p, p.limits, grace, func(wait time.Duration) (over bool) {
		over, err = p.control.AwaitEnd(min(wait, untilCheck))
		if !over {
			untilCheck = p.checkMemory(hasOOMEvents())
			p.box.wakeTemplate()
		}
		return over
	})
	return demand, err
}

// checkMemory does what the kernel leaves undone, and returns how soon to look again.
func (p *process) checkMemory(hasOOMEvents bool) (wait time.Duration) {
	wait, isOver := time.Hour, false
	if p.box.outer != nil {
		wait = sandbox.Stalled // for wakeTemplate
	}
	if !hasOOMEvents {
		wait, isOver = sandbox.CheckInterval, p.group.OOMKilled()
	}
	if s := p.box.session; s != nil {
		p.box.mutex.Lock()
		s.demoteBystanders()
		p.box.mutex.Unlock()
	} else if p.box.watchesProc() {
		memory := p.sampleProc()
		wait, isOver = sandbox.CheckInterval, isOver || memory > p.limits.Memory && !p.group.Has(cgroup.Memory)
	}
	// The network's buffers and all other memory are held to the one limit.
	if p.group.CountsSocketsApart() && !p.box.plan.HoldsJails {
		wait = min(wait, 10*sandbox.CheckInterval)
		if isPast, hasSockets := p.group.IsOverWithSockets(); hasSockets {
			wait, isOver = sandbox.CheckInterval, isOver || isPast
		}
	}
	if p.box.plan.ReadsCold {
		wait, isOver = min(wait, 20*sandbox.CheckInterval), isOver || p.isThrashing()
	}
	if isOver {
		p.Kill(sandbox.OutOfMemory)
	}
	return wait
}

func (p *process) isThrashing() bool {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	const enough = 8 << 20
	s, reread := p.box.session, p.group.Reread()
	if isSqueezed := p.group.IsSqueezed() || s != nil && s.victim() == p && s.group.IsSqueezed(); !isSqueezed {
		p.reread = reread
	}
	return reread-p.reread > enough
}

func (p *process) Usage() sandbox.Usage { return p.usage(true) }

// usage prefers the cgroup's figures, which miss nothing, to those that were sampled.
func (p *process) usage(withCauses bool) sandbox.Usage {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	usage := p.sampled
	if p.group.Has(cgroup.Accounting) {
		usage.CPU = p.group.CPUTime()
	}
	if peak := p.group.PeakMemory(); peak > 0 {
		usage.PeakMemory = peak
	}
	usage.OutOfMemory = p.group.OOMKilled()
	usage.HitPidsLimit = withCauses && p.group.RefusedForks() > 0
	if s := p.box.session; s != nil && withCauses {
		refused := s.group.RefusedForks()
		s.hasRunOut = s.hasRunOut || usage.OutOfMemory
		usage.HitPidsLimit, s.refusedForks = usage.HitPidsLimit || refused > s.refusedForks, refused
	}
	if withCauses || p.box.plan.ProxyPort != 0 {
		all := p.box.attempts()
		usage.Attempts = sandbox.Attempts{Unrouted: all.Unrouted - p.earlier.Unrouted, Refused: all.Refused - p.earlier.Refused}
	}
	usage.EnforcedBy = p.box.backend.enforcement
	if p.tracer != nil {
		usage.DeniedSyscalls = p.tracer.names()
	}
	return usage
}
