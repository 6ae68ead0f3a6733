// Package namespaces is the default back end: Linux namespaces, seccomp and cgroups, on the host's
// kernel. build.go and nest.go list what happens in a box; the rest is the supervisor's side.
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
)

// A Backend builds boxes for plans that agree on their cgroup settings. The zero value is ready.
type Backend struct {
	find, sweep sync.Once
	cgroups     *cgroup.Parent
	enforcement sandbox.Enforcement
	err         error
	ahead       atomic.Pointer[box]
}

// Anticipate implements sandbox.Backend.
func (backend *Backend) Anticipate(ctx context.Context, plan *sandbox.Plan) (cancel func()) {
	b := backend.newBox(plan)
	b.failure = b.begin(ctx)
	backend.ahead.Store(b)
	return func() {
		if unused := backend.ahead.Swap(nil); unused != nil {
			unused.Close()
		}
	}
}

// Create implements sandbox.Backend.
func (backend *Backend) Create(ctx context.Context, plan *sandbox.Plan) (sandbox.Box, error) {
	return backend.CreateWithStdin(ctx, plan, -1)
}

// CreateWithStdin is Create for a first process that reads a descriptor of the caller's, unless that is -1.
func (backend *Backend) CreateWithStdin(ctx context.Context, plan *sandbox.Plan, stdin int) (sandbox.Box, error) {
	b := backend.ahead.Swap(nil)
	if b == nil {
		b = backend.newBox(plan)
		b.failure = b.begin(ctx)
	}
	b.plan, b.first.walls.Plan = plan, plan
	err := b.failure
	if err == nil {
		err = b.complete(stdin)
	}
	if err != nil {
		defer b.Close()
		return nil, b.first.explain(err)
	}
	backend.sweep.Do(func() { backend.cgroups.Sweep(1) })
	phase.End(ctx, "cgroups")
	return b, nil
}

func (backend *Backend) findCgroups(plan *sandbox.Plan) {
	backend.cgroups, backend.err = cgroup.Find(plan.CgroupParent)
	if backend.err != nil {
		return
	}
	var weaker string
	mechanism := func(controller cgroup.Controllers, otherwise, consequence string) string {
		if backend.cgroups.Controllers()&controller != 0 {
			return "cgroup" + strconv.Itoa(backend.cgroups.Version)
		}
		weaker += ", " + consequence
		return otherwise
	}
	backend.enforcement = sandbox.Enforcement{
		Memory: mechanism(cgroup.Memory, "fallback", "memory is only watched"),
		Pids:   mechanism(cgroup.Pids, "fallback", "processes are limited by RLIMIT_NPROC"),
		CPU:    mechanism(cgroup.CPU, "none", "--cpus is not enforced"),
	}
	switch why := backend.cgroups.Why; {
	case weaker == "":
	case plan.RequireCgroups:
		cause := fmt.Errorf("%w, and %s", sandbox.ErrNoCgroups, why)
		backend.err = &sandbox.StepError{Step: sandbox.StepCreateCgroup, Err: cause}
	default:
		backend.enforcement.Warning = "without cgroups (" + why + ")" + weaker + "; `gojail doctor` has the remedy"
	}
}
