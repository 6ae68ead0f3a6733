package namespaces

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/internal/sysfile"
)

// A session is what a box has whose processes come and go. Each is a fork of init, with a
// cgroup of its own beneath one that holds the limits for all.
type session struct {
	box   *box
	group *cgroup.Group
	steps func() (*cgroup.Parent, error) // once the box is ready, since its first process may be in the group

	// Guarded by the box's mutex.
	processes    []*process    // that have been started, and not closed
	idle         *cgroup.Group // recycled, with the plan's limits; or nil
	foreground   *process
	nextMark     int64
	hasRunOut    bool        // of memory, since the last process was forked
	refusedForks int64       // of the group, as far as a process has been told
	guard        *time.Timer // see checkMemory; nil while there is nothing to watch
}

func newSession(b *box) *session {
	s := &session{box: b, group: &cgroup.Group{}, nextMark: walls.FirstMark()}
	s.steps = sync.OnceValues(func() (*cgroup.Parent, error) { return s.group.Subdivide() })
	return s
}

func (s *session) createGroup() error {
	limits := groupLimits(s.box.plan.Limits)
	limits.Memory, _ = s.headroom()
	group, err := s.box.backend.cgroups.Create(limits)
	if err != nil {
		return &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	}
	s.group = group
	return nil
}

// fork returns a process that has a cgroup, and waits for its first script.
func (s *session) fork(ctx context.Context, limits sandbox.Limits) (_ *process, err error) {
	b := s.box
	if b.first.control.Last.Kind < pid1.Ready {
		if err := b.Ready(ctx); err != nil {
			return nil, err
		}
	}
	steps, err := s.steps()
	if err != nil {
		return nil, &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	}
	p := b.newProcess()
	p.limits = limits
	if err := b.ask(pid1.NewProcess, p.control); err != nil {
		p.Close()
		return nil, err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	s.lendHeadroom()
	group := s.idle
	if group != nil && groupLimits(limits) == groupLimits(b.plan.Limits) {
		s.idle = nil
	} else if group, err = steps.Create(groupLimits(limits)); err != nil {
		p.control.Close()
		return nil, &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	} else {
		// Only init has a cgroup namespace of its own, so a program looks for its sizes beneath these names.
		b.files().LinkSizes(append(s.group.Names(), group.Names()...))
	}
	p.group, p.mark, p.earlier = group, s.nextMark, b.attempts()
	s.nextMark = max(s.nextMark-partsPerProcess, 0)
	s.processes = append(s.processes, p)
	s.watchMemory(sandbox.CheckInterval)
	return p, nil
}

func (s *session) start(ctx context.Context, program *sandbox.Program) (sandbox.Process, error) {
	// The kernel lets any process join a full cgroup. One in the foreground may have come to make room.
	if program.Background && s.group.Tasks() >= s.box.plan.Limits.Pids {
		return nil, sandbox.ErrFull
	}
	p, err := s.fork(ctx, program.Limits)
	if err != nil {
		return nil, err
	}
	p.SetForeground(!program.Background)
	own := *s.box.plan
	own.Merged, own.Channel = program.Merged, program.Channel
	p.walls.Plan = &own
	if program.Channel {
		err = p.group.SpareTheRest()
	}
	if err == nil {
		err = p.enterSession()
	}
	if err == nil {
		err = p.launch(ctx, program)
	}
	if err != nil {
		p.Kill(sandbox.Failed)
		p.Close()
		return nil, err
	}
	s.box.mutex.Lock()
	defer s.box.mutex.Unlock()
	p.hasStarted = true
	s.demoteBystanders()
	return p, nil
}

func (p *process) enterSession() error {
	s := p.control.Script
	streams, err := p.replaceStreams()
	if err != nil {
		return err
	}
	defer p.pipes.Release()
	s.Receive(len(streams))
	walls.Mark(s, p.mark)
	self := p.box.into(&p.pidfd, s.Open(pid1.OpenSelf))
	return p.confine(streams, func() []control.Handle { return []control.Handle{self} })
}

// reserve implements harvest.Files.Reserve. Memory is charged to whoever first touches it.
func (s *session) reserve(ctx context.Context, extents []harvest.Extent) error {
	if s == nil || !s.group.Has(cgroup.Memory) {
		return nil
	}
	p, err := s.fork(ctx, s.box.plan.Limits)
	if err != nil {
		return err
	}
	defer p.Close()
	p.SetForeground(true)
	entrances, err := p.joinGroup(true)
	if err != nil {
		return err
	}
	defer sysfile.Close(entrances...)
	var files []int
	for _, e := range extents {
		files = append(files, e.FD)
	}
	files = slices.Compact(files)
	script := p.control.Script
	script.Step("make room", "")
	received := script.Receive(len(files))
	for _, e := range extents {
		script.Call(unix.SYS_FALLOCATE, received[slices.Index(files, e.FD)], 0, e.Offset, e.Length)
	}
	p.control.Report(pid1.Started)
	defer time.AfterFunc(sandbox.Stalled, s.box.Resume).Stop()
	err = p.control.Exchange(ctx, func() error {
		if err := p.control.Send(entrances...); err != nil {
			return err
		}
		if err := p.control.Pass(0, files...); err != nil {
			return err
		}
		return p.control.Await(pid1.Exited) // so that the cgroup is free again
	})
	if step, ok := p.explain(err).(*sandbox.StepError); ok && step.Err == unix.ENOSPC { //nolint:errorlint // never wrapped
		return step.Err
	}
	return p.explain(err)
}

// release forgets a process that is being closed, and reports whether it has kept its cgroup for
// another. The caller holds the mutex.
func (s *session) release(p *process) (isKept bool) {
	s.processes = slices.DeleteFunc(s.processes, func(other *process) bool { return other == p })
	if s.foreground == p {
		s.foreground = nil
	}
	isUsual := !p.walls.Plan.Channel && groupLimits(p.limits) == groupLimits(s.box.plan.Limits)
	hasRunOut := p.group.OOMKilled()
	if s.hasRunOut = s.hasRunOut || hasRunOut; s.idle != nil || !isUsual || p.killedFor != 0 || hasRunOut {
		s.box.files().UnlinkSizes(p.group.Names())
		return false
	}
	p.group.Recycle()
	s.idle = p.group
	return true
}

// close is for a box that has ended.
func (s *session) close() {
	b := s.box
	b.mutex.Lock()
	processes := slices.Clone(s.processes)
	b.mutex.Unlock()
	for _, p := range processes {
		p.Close()
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if s.idle != nil {
		s.idle.Remove()
	}
	s.group.Remove()
}
