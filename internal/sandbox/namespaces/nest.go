package namespaces

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/mounts"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// entered are the namespaces that a template's fork enters. The first gives it the right to the others.
var entered = [...]string{"user", "mnt", "uts", "ipc", "net"}

// An entry is what it takes to put a template's fork into a nested box.
type entry struct {
	control, pidNamespace, exit int // for the template
	timer                       int
	namespaces                  [len(entered)]int
}

// Nest has this box's init fork another, which builds the new box as for a cold run, and then has
// the template fork into it. A PID namespace can be entered only from an ancestor: hence the nesting.
func (b *box) Nest(ctx context.Context, plan *sandbox.Plan, fork sandbox.Forker) (sandbox.Box, error) {
	if b.plan.Nesting == nil {
		return nil, errors.ErrUnsupported
	}
	inner := b.backend.newBox(plan)
	inner.outer = b
	if err := inner.buildNested(ctx, fork); err != nil {
		defer inner.Close()
		return nil, inner.first.explain(err)
	}
	return inner, nil
}

func (b *box) buildNested(ctx context.Context, fork sandbox.Forker) error {
	defer time.AfterFunc(sandbox.Stalled, b.wake).Stop()
	p := b.first
	var way entry
	b.writeNested(&way)
	err := b.outer.ask(pid1.NewBox, p.control)
	if err == nil {
		err = p.control.Send()
	}
	if err == nil {
		err = p.createGroup() // while init is at work
	}
	if err == nil {
		err = p.await(ctx, pid1.Built)
	}
	if p.control.Last.Kind == pid1.Built {
		defer sysfile.Close(append(way.namespaces[:], way.timer)...)
		if err == nil {
			err = fork(way.control, way.pidNamespace, way.exit)
		}
		sysfile.Close(way.control, way.pidNamespace, way.exit) // or the end of neither would show
	}
	if err != nil {
		return err
	}
	return p.enter(&way)
}

// writeNested is all that a nested init does.
func (b *box) writeNested(way *entry) {
	p, s := b.first, b.first.control.Script
	hand := func(field *int, fd script.FD) {
		b.handed = append(b.handed, control.Handle{FD: fd, Take: func(ours int) { *field = ours }})
	}
	b.writeNamespaces()
	s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1) // or its ID maps would not be its own to write
	b.mapUser(User{UID: b.plan.UID, GID: b.plan.GID})
	b.furnish(mounts.Renew(s, &b.plan.Root, b.plan.Aside, b.shareInotify))
	s.Step("open the namespaces", "") // a pidfd would not do, once init is not dumpable
	for i, name := range entered {
		hand(&way.namespaces[i], s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/1/ns/"+name, unix.O_RDONLY))
	}
	hand(&way.pidNamespace, s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/1/ns/pid", unix.O_RDONLY))
	b.createTimer()
	fromTemplate, exit := s.Pipe()
	hand(&way.timer, p.walls.Deadline)
	hand(&way.exit, exit)
	hand(&way.control, pid1.Control)
	children := b.confineInit(b.handed...)
	s.CloseAllBut(children, p.walls.Deadline, fromTemplate)
	s.Call(pid1.Reap, children, p.walls.Deadline, b.plan.ReapFlags()|pid1.Adopts, fromTemplate)
}

// enter instructs the template's fork, which is in the box's PID namespace and in nothing else of it.
func (p *process) enter(way *entry) error {
	const firstAfterInit = 2
	s := p.control.Script
	streams, err := p.replaceStreams()
	if err != nil {
		return err
	}
	defer p.pipes.Release()
	passed := append(append(streams, way.timer), way.namespaces[:]...)
	received := s.Receive(len(passed))[len(streams):]
	s.Step("enter the jail's namespaces", "")
	for _, namespace := range received[1:] {
		s.Call(unix.SYS_SETNS, namespace, 0)
	}
	b := p.box
	b.handed = []control.Handle{b.into(&p.pidfd, s.Open(unix.SYS_PIDFD_OPEN, firstAfterInit, 0))}
	if b.plan.Terminal > 0 {
		b.openTerminal()
	}
	p.walls.Deadline, p.walls.Entered = received[0], true
	return p.confine(passed, func() []control.Handle { return b.handed })
}

// wakeTemplate continues the parent of a nested box's process, which has to reap it before the box can end.
func (b *box) wakeTemplate() {
	if b.outer != nil {
		b.outer.mutex.Lock()
		defer b.outer.mutex.Unlock()
		_ = signalGroup(b.outer.first.pidfd, unix.SIGCONT) // it may be gone
	}
}
