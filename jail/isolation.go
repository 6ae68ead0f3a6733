package jail

import (
	"slices"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/gvisor"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/oci"
)

const (
	isolationNamespaces = "namespaces"
	isolationGVisor     = "gvisor"
)

// newBackend refuses what the chosen isolation cannot honour.
func (p *planner) newBackend() (sandbox.Backend, error) {
	switch p.spec.Isolation {
	case isolationNamespaces:
		return &namespaces.Backend{}, nil
	case isolationGVisor:
		return p.newGVisor()
	}
	return nil, invalid("--isolation %q is unknown: use namespaces or gvisor", p.spec.Isolation)
}

func (p *planner) newGVisor() (sandbox.Backend, error) {
	refuse := func(option, remedy string) (sandbox.Backend, error) {
		return nil, invalid("--isolation gvisor cannot honour %s: %s, or use --isolation namespaces", option, remedy)
	}
	switch {
	case p.egress != nil:
		return refuse("--allow-host", "pass the data in as files")
	case p.hasVolume(ReadWrite): // nothing outside gVisor could keep setuid files off it
		return refuse("a rw volume", "bring files back with --output, mount it :cow")
	case slices.ContainsFunc(p.spec.Tmpfs, func(t Tmpfs) bool { return t.NoExec }):
		return refuse("--tmpfs with noexec", "leave that out")
	case p.common.Profile:
		return refuse("--seccomp", "leave it out")
	case p.common.Trace:
		return refuse("--trace-denied", "leave it out")
	}
	p.spec.Terminal, p.common.Terminal = false, 0 // the program gets pipes
	backend, err := gvisor.New(p.common.Init, len(p.spec.Volumes) > 0)
	if err != nil {
		return nil, &SpecError{err}
	}
	return backend, nil
}

// ExplainOCI is Explain as the config.json of an OCI bundle, which needs only an empty
// directory named rootfs beside it. It holds the values of the Spec's variables.
func ExplainOCI(spec Spec) (string, error) {
	_, plan, err := planOnly(spec)
	if err != nil {
		return "", err
	}
	config, err := oci.Export(plan.walls, &plan.program)
	if err != nil {
		return "", &SpecError{err}
	}
	return string(config), nil
}
