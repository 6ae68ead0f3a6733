package namespaces

import (
	"context"
	"errors"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// A process implements sandbox.Process.
type process struct {
	box           *box
	control       *control.Conn
	walls         walls.Process
	pipes         *stdio.Pipes
	group         *cgroup.Group
	isBornInGroup bool
	limits        sandbox.Limits
	begun         time.Time

	mark    int64            // see marks.go
	earlier sandbox.Attempts // those of the box before it started

	// Guarded by the box's mutex, since Signal, Kill and Usage use them during Wait.
	pidfd     int
	killedFor sandbox.End
	killedAt  time.Time
	part      int64 // the mark of an interpreter's present step; or 0

	hasStarted, standsBy bool // see victims.go

	samples, anonymousFiles int64 // see fallback.go

	reread int64 // when it last had room: see isThrashing

	sampled  sandbox.Usage
	tracer   *tracer
	isClosed bool
}

func (b *box) newProcess() *process {
	p := &process{box: b, control: control.New(), pipes: &stdio.Pipes{}, group: &cgroup.Group{}, pidfd: -1}
	p.walls = walls.Process{Control: p.control, Plan: b.plan, Stack: &b.stack, Trace: func(listener int) {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		p.tracer = startTracer(listener, b.plan.Filter)
	}}
	return p
}

func (p *process) createGroup() error {
	group, err := p.box.backend.cgroups.Create(groupLimits(p.box.plan.Limits))
	if err != nil {
		return &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	}
	p.group = group
	return nil
}

func groupLimits(limits sandbox.Limits) cgroup.Limits {
	return cgroup.Limits{Memory: limits.Memory, Pids: limits.Pids, CPUs: limits.CPUs}
}

// joinGroup returns what the script receives. isFirst says that the process still has init's descriptors.
func (p *process) joinGroup(isFirst bool) (entrances []int, err error) {
	s := p.control.Script
	if entrances, err = p.group.Entrances(); err != nil {
		return nil, &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	}
	s.Step("join the jail's cgroup", "")
	if isFirst {
		s.CloseAllBut()
	}
	for _, entrance := range s.Receive(len(entrances)) {
		script.Write(s, entrance, "0")
	}
	return entrances, nil
}

// confine puts a process that is in its box into a cgroup of its own, and behind the walls. passed is what
// the script receives so far. ready writes the last steps before the Ready report, and returns its handles.
func (p *process) confine(passed []int, ready func() []control.Handle) error {
	s := p.control.Script
	if p.box.outer == nil && p.box.session == nil && !p.isBornInGroup {
		if err := p.createGroup(); err != nil {
			return err
		}
	}
	var entrances []int
	if !p.isBornInGroup {
		var err error
		if entrances, err = p.joinGroup(false); err != nil {
			return err
		}
		defer sysfile.Close(entrances...)
	}
	if p == p.box.first {
		createCgroupNamespace(s) // after joining, which decides its root
	}
	channel := p.remakeChannel()
	p.walls.Confine(func() { p.control.Report(pid1.Ready, append(channel, ready()...)...) })
	if err := p.control.Send(passed...); err != nil || len(entrances) == 0 {
		return err
	}
	return p.control.Pass(0, entrances...)
}

func (p *process) launch(ctx context.Context, program *sandbox.Program) error {
	if err := p.resize(ctx, program.Sizes); err != nil {
		return err
	}
	tasks := 0
	if !p.group.Has(cgroup.Pids) {
		tasks = program.Limits.Pids + 1 // counted per user namespace, with init
	}
	passed := p.walls.Launch(program, tasks)
	if p.control.Last.Kind == pid1.Ready || p.box.session != nil { // someone may have stopped it
		defer time.AfterFunc(sandbox.Stalled, p.box.Resume).Stop()
	}
	err := p.control.Exchange(ctx, func() error {
		if err := p.control.Send(passed...); err != nil {
			return err
		}
		return p.control.Await(pid1.Started)
	})
	p.begun = time.Now()
	return p.explain(err)
}

func (p *process) resize(ctx context.Context, sizes []rootfs.Mount) error {
	if len(sizes) == 0 {
		return nil
	}
	if err := p.box.Ready(ctx); err != nil { // which brings the way to the files
		return err
	}
	for _, file := range sizes {
		if err := p.box.scratch.Rewrite(file); err != nil {
			return &sandbox.StepError{Step: "state the limits in", Object: file.Target, Err: err}
		}
	}
	return nil
}

func (p *process) await(ctx context.Context, kind uint32) error {
	return p.explain(p.control.Exchange(ctx, func() error { return p.control.Await(kind) }))
}

// explain replaces a broken conversation with the reason that init or the kernel gives for it.
func (p *process) explain(err error) error {
	if err != sandbox.ErrLost { //nolint:errorlint // one that is wrapped has been explained
		return err
	}
	for err = nil; err == nil; {
		err = p.control.Next()
	}
	switch {
	case !errors.Is(err, sandbox.ErrLost):
		return err
	case p.group.OOMKilled():
		return sandbox.ErrOutOfMemory
	}
	return &sandbox.StepError{Step: "set up the jail", Err: err}
}

func (p *process) Lingers() bool {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	switch s := p.box.session; {
	case s == nil || p.killedFor != 0 && p.part == 0:
		return false
	case p.group.Has(cgroup.Pids):
		return p.group.Tasks() > 0
	default:
		return len(s.byMark()[p]) > 0
	}
}

func (p *process) Close() {
	b := p.box
	isStep := b.session != nil && p != b.first
	isGone := p.control.Last.Kind >= pid1.Exited && (!b.plan.Lasting || isStep && !p.Lingers())
	if !isGone {
		b.mutex.Lock()
		if p.part != 0 { // every part
			p.killedFor, p.part = 0, 0
		}
		p.kill(sandbox.Canceled)
		b.mutex.Unlock()
	}
	p.pipes.Close()
	p.control.Close()
	if !isGone && b.session == nil {
		b.Kill()
	}
	b.mutex.Lock()
	group := p.group
	isKept := isStep && !p.isClosed && b.session.release(p)
	sysfile.Close(p.pidfd)
	p.group, p.pidfd, p.isClosed = &cgroup.Group{}, -1, true
	b.mutex.Unlock()
	if !isKept {
		group.Remove()
	}
}
