package plan

import (
	"slices"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/gvisor"
	"github.com/gojail/gojail/internal/sandbox/microvm"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
)

// An Isolation is a back end and what it can do. Nothing else knows one back end from another.
type Isolation struct {
	sandbox.Backend
	description string
	// IsLinux says that the program runs on a Linux kernel. It can then have a network, a rw volume,
	// another filter, and a box that lasts.
	IsLinux bool
	// IsNative says that the kernel is the host's. The program can then have a terminal, and be a template's
	// fork; its box can be lent and copied.
	IsNative bool
}

const (
	defaultIsolation = "namespaces"
	freshNamespaces  = "fresh user, mount, PID, network, IPC, UTS and cgroup namespaces"
)

func (p *Planner) planIsolation() error {
	if p.Spec.Isolation != "microvm" && p.Spec.Kernel+p.Spec.Accel != "" {
		return fault.Invalid("--kernel and --accel are for a microVM: add --isolation microvm, or leave them out")
	}
	if p.Spec.Isolation != defaultIsolation {
		p.Spec.Terminal, p.Common.Terminal = false, 0 // the program gets pipes
	}
	switch p.Spec.Isolation {
	case defaultIsolation:
		p.Isolation = Isolation{Backend: &namespaces.Backend{}, description: freshNamespaces, IsLinux: true, IsNative: true}
		return nil
	case "gvisor":
		if err := p.refuseLinuxFeatures(); err != nil {
			return err
		}
		backend, err := gvisor.New(p.Common.Init, len(p.Spec.Volumes) > 0)
		p.Isolation = Isolation{Backend: backend, description: "gVisor's kernel (runsc), inside " + freshNamespaces}
		return fault.InSpec(err)
	case "microvm":
		return p.planMicroVM()
	}
	return fault.Invalid("--isolation %q is unknown: use namespaces, gvisor or microvm", p.Spec.Isolation)
}

func (p *Planner) planMicroVM() error {
	backend, description, err := microvm.New(microvm.Options{
		Kernel: p.Spec.Kernel, Accel: p.Spec.Accel, Init: p.Common.Init, Filter: p.filterOptions(), Volumes: p.mounts,
	})
	p.Isolation = Isolation{Backend: backend, description: description + ", inside " + freshNamespaces, IsLinux: true}
	return fault.InSpec(err)
}

func (p *Planner) refuseLinuxFeatures() error {
	refuse := func(option, remedy string) error {
		return fault.Invalid("--isolation %s cannot honour %s: %s, or use --isolation namespaces",
			p.Spec.Isolation, option, remedy)
	}
	switch {
	case p.Egress != nil:
		return refuse("--allow-host, --allow-url or --secret", "pass the data in as files")
	case len(p.Spec.Ports) > 0:
		return refuse("--publish", "leave it out")
	case p.HasVolume(ReadWrite): // nothing outside the guest could keep setuid files off it
		return refuse("a rw volume", "bring files back with --output, mount it :cow")
	case slices.ContainsFunc(p.Spec.Tmpfs, func(t Tmpfs) bool { return t.NoExec }):
		return refuse("--tmpfs with noexec", "leave that out")
	case p.Common.Profile:
		return refuse("--seccomp", "leave it out")
	case p.Common.Trace:
		return refuse("--trace-denied", "leave it out")
	}
	return nil
}
