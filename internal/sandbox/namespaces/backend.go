// Package namespaces is the default back end: Linux namespaces, seccomp and cgroups, on the
// host's kernel. walls.go lists what init does; the rest is the supervisor's side.
package namespaces

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/phase"
	"github.com/gojail/gojail/internal/sysfile"
)

// A Backend builds jails for plans that agree on their cgroup settings. The zero value is ready.
type Backend struct {
	find, sweep sync.Once
	cgroups     *cgroup.Parent
	enforcement sandbox.Enforcement
	err         error
	ahead       atomic.Pointer[jail]
}

// Prepare implements sandbox.Backend.
func (b *Backend) Prepare(ctx context.Context, plan *sandbox.Plan, streams sandbox.Streams) (sandbox.Jail, error) {
	return b.PrepareNested(ctx, plan, streams, nil)
}

// A Forker has a process in another jail, whose layout is the plan's ForNesting, fork an
// init into new user and PID namespaces, with the given control socket.
type Forker func(control int) error

// PrepareNested is Prepare with an init that fork makes, unless fork is nil. Init gets its
// work in parts, so that each side always has something to do.
func (b *Backend) PrepareNested(ctx context.Context, plan *sandbox.Plan, streams sandbox.Streams, fork Forker) (_ sandbox.Jail, err error) {
	j := b.ahead.Swap(nil)
	if j == nil {
		j = b.begin(ctx, newJail(plan), fork)
	}
	if j.plan, err = plan, j.failure; err == nil {
		err = j.sendSurroundings(streams)
	}
	if err == nil && !j.bornInGroup {
		err = j.createGroup(b.cgroups)
	}
	if err == nil {
		err = j.sendConfinement()
	}
	if err != nil {
		err = j.explain(err)
		j.Close()
		return nil, err
	}
	b.sweep.Do(func() { b.cgroups.Sweep(1) })
	phase.End(ctx, "cgroups")
	return j, nil
}

// HeadStart begins the jail of the next Prepare, whose plan must be this one with a Root, so
// that the kernel is at work while the root is planned. cancel ends that jail, unless
// Prepare has taken it. A failure shows in Prepare.
func (b *Backend) HeadStart(ctx context.Context, plan *sandbox.Plan) (cancel func()) {
	b.ahead.Store(b.begin(ctx, newJail(plan), nil))
	return func() {
		if j := b.ahead.Swap(nil); j != nil {
			j.Close()
		}
	}
}

// begin takes a jail as far as it goes without its root and streams.
func (b *Backend) begin(ctx context.Context, j *jail, fork Forker) *jail {
	defer phase.End(ctx, "start init")
	j.nested = fork != nil
	// First, since it may move this process and its early init to another cgroup.
	if b.find.Do(func() { b.findCgroups(j.plan) }); b.err != nil {
		j.failure = b.err
		return j
	}
	j.handles.Enforcement = b.enforcement
	// On v2, joining a cgroup can take milliseconds, and being born in one takes none.
	j.bornInGroup = !j.nested && b.cgroups.TakesClones()
	if j.failure = j.startInit(fork); j.failure == nil {
		j.failure = j.sendFork(b.cgroups)
	}
	return j
}

func (j *jail) sendFork(cgroups *cgroup.Parent) error {
	if j.writeFork(); !j.bornInGroup {
		return j.sendScript()
	}
	if err := j.createGroup(cgroups); err != nil {
		return err
	}
	return j.sendScript(j.group.CloneTarget())
}

func (j *jail) sendSurroundings(streams sandbox.Streams) error {
	passed := []int{streams.Stdin, streams.Stdout, streams.Stderr}
	if j.hasChannel = streams.Channel >= 0; j.hasChannel {
		passed = append(passed, streams.Channel)
	}
	sources, err := j.openSources()
	if err != nil {
		return err
	}
	defer sysfile.Close(sources...)
	j.writeSurroundings(len(passed), len(sources))
	return j.sendScript(append(passed, sources...)...)
}

func (j *jail) sendConfinement() (err error) {
	var entrances []int
	if !j.bornInGroup {
		if entrances, err = j.group.Entrances(); err != nil {
			return &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
		}
		defer sysfile.Close(entrances...)
	}
	j.writeConfinement(len(entrances))
	return j.sendScript(entrances...)
}

// sendScript sends what has been written, and the descriptors that it receives.
func (j *jail) sendScript(fds ...int) error {
	if err := j.control.send(j.script.Flush()); err != nil {
		return err
	}
	return j.control.sendDescriptors(fds)
}

func (j *jail) createGroup(parent *cgroup.Parent) error {
	group, err := parent.Create(groupLimits(j.plan.Limits))
	if err != nil {
		return &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: err}
	}
	j.group = group
	return nil
}

func groupLimits(limits sandbox.Limits) cgroup.Limits {
	return cgroup.Limits{Memory: limits.Memory, Pids: limits.Pids, CPUs: limits.CPUs}
}

func (b *Backend) findCgroups(plan *sandbox.Plan) {
	if b.cgroups, b.err = cgroup.Find(plan.CgroupParent); b.err != nil {
		return
	}
	var weaker string
	mechanism := func(controller cgroup.Controllers, otherwise, consequence string) string {
		if b.cgroups.Controllers()&controller != 0 {
			return "cgroup" + strconv.Itoa(b.cgroups.Version)
		}
		weaker += ", " + consequence
		return otherwise
	}
	b.enforcement = sandbox.Enforcement{
		Memory: mechanism(cgroup.Memory, "fallback", "memory is only watched"),
		Pids:   mechanism(cgroup.Pids, "fallback", "processes are limited by RLIMIT_NPROC"),
		CPU:    mechanism(cgroup.CPU, "none", "--cpus is not enforced"),
	}
	switch {
	case weaker == "":
	case plan.RequireCgroups:
		b.err = &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: fmt.Errorf("%w, and %s", sandbox.ErrNoCgroups, b.cgroups.Why)}
	default:
		b.enforcement.Warning = "without cgroups (" + b.cgroups.Why + ")" + weaker + "; `gojail doctor` has the remedy"
	}
}
