//go:build !lean

package microvm

import (
	"errors"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/text/printable"
)

// isPossible leaves a guest the choice of its program's exit code, which that had anyway.
func isPossible(r wire.Reply) bool {
	hasStatus := r.Status.Exited() || r.Status.Signaled() && r.Status.Signal() <= 64
	return r.End == sandbox.Finished && hasStatus || r.End > sandbox.Finished && r.End < sandbox.Failed || r.End == sandbox.Failed && r.Error != nil
}

func (p *process) outcome() sandbox.Outcome {
	r, b := p.last, p.box
	outcome := sandbox.Outcome{End: r.End, Status: r.Status, Err: r.Error.Err(), Wall: p.wall, Usage: p.believe(r.Usage)}
	var killedFor sandbox.End
	if p.isKilled() {
		killedFor = p.killedFor
	}
	switch {
	case r.End == sandbox.Canceled && killedFor == 0:
		outcome.End, outcome.Err = sandbox.Failed, errors.New("the guest ended the program unasked")
	case r.End != 0:
	case errors.Is(b.loss, sandbox.ErrOutOfMemory):
		outcome.End = sandbox.OutOfMemory
	case killedFor != 0 && killedFor != sandbox.Failed:
		outcome.End = killedFor
	case errors.Is(b.loss, errOverdue) && p.hasChannel: // whose steps have the deadlines
		outcome.End = sandbox.Timeout
	default:
		outcome.End, outcome.Err = sandbox.Failed, b.loss
	}
	return outcome
}

// believe keeps what a guest says within what can be.
func (p *process) believe(said sandbox.Usage) sandbox.Usage {
	const maxNames, maxName, mechanism = 1024, 64, "cgroup2"
	usage := said
	usage.CPU = min(max(said.CPU, 0), time.Since(p.begun)*256)
	usage.PeakMemory = min(max(said.PeakMemory, 0), p.limits.Memory+guestAllowance)
	usage.Attempts = sandbox.Attempts{Unrouted: max(said.Unrouted, 0), Refused: max(said.Refused, 0)}
	usage.EnforcedBy = sandbox.Enforcement{Memory: mechanism, Pids: mechanism, CPU: mechanism, Warning: p.box.watch.warning}
	usage.DeniedSyscalls = nil
	for _, name := range said.DeniedSyscalls {
		if p.box.plan.Trace && len(usage.DeniedSyscalls) < maxNames && len(name) <= maxName {
			usage.DeniedSyscalls = append(usage.DeniedSyscalls, printable.Line(name))
		}
	}
	return usage
}
