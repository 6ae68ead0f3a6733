// Package plan decides a run, or refuses it, as far as that can be done before a process exists.
// It reads the host and changes nothing.
package plan

import (
	"cmp"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A Planner is a checked Spec, which turns jobs into plans.
type Planner struct {
	Spec      Spec   // with its defaults filled in
	Tree      string // the root, unless that is made of the host's directories
	Image     *imagestore.Image
	Egress    *egress.Rules // nil without a network
	Isolation Isolation
	Common    sandbox.Plan // but for the root
	Languages snippet.Set
	mounts    []rootfs.Mount
	trust     []rootfs.Mount // if the proxy decrypts

	ProductRoom int64 // if it is for compiling: the bytes that the program's jail has room for

	tools           interp.Installation // those of --tool and the preset
	caches, aliases []rootfs.Mount      // the preset's

	// The box that most jobs of a pool fit, and the installation that it shows.
	Shared       *sandbox.Plan
	Resizable    *sandbox.Plan // the same for jobs that tighten memory or CPU; or nil
	sharedPython interp.Installation
	replaceable  []rootfs.Mount
	linked       []linkedVolume
	warm         Warm // if the boxes are for other processes

	sessionTools func() interp.Installation
}

// New checks a Spec. The caller closes the Planner.
func New(spec Spec) (_ *Planner, err error) {
	if spec.Limits, spec.Tmpfs, err = WithDefaults(spec.Preset, spec.Limits, spec.Tmpfs); err != nil {
		return nil, err
	}
	spec.Dir = cmp.Or(spec.Dir, rootfs.Home)
	spec.Isolation = cmp.Or(spec.Isolation, defaultIsolation)
	p := &Planner{Spec: spec}
	p.Common = sandbox.Plan{
		Limits: spec.Limits.forSandbox(), Init: "/proc/self/exe",
		Merged:       spec.Stdout != nil && sameWriter(spec.Stdout, spec.Stderr),
		CgroupParent: spec.CgroupParent, RequireCgroups: spec.RequireCgroups,
	}
	for _, step := range [...]func() error{
		p.planMounts, spec.Limits.check, p.planUser, p.planTerminal, p.planNetwork, p.planPorts, p.planFilter,
		p.planTree, p.planTrust, p.planStack, p.planTools, p.checkExecutable, p.planIsolation, p.planLanguages,
	} {
		if err := step(); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// Close lets the image go, and what a back end holds.
func (p *Planner) Close() {
	if backend, ok := p.Isolation.Backend.(io.Closer); ok {
		_ = backend.Close()
	}
	if p.Image != nil {
		_ = p.Image.Close()
	}
}

func (p *Planner) planLanguages() (err error) {
	p.Languages, err = snippet.Define(p.Spec.Languages)
	return fault.InSpec(err)
}

func (p *Planner) checkExecutable() error {
	if p.Spec.Executable == "" {
		return nil
	}
	var err error
	if p.Common.Init, err = exec.LookPath(p.Spec.Executable); err != nil {
		return fault.Invalid("the Executable must be an installed gojail: %w", err)
	}
	return nil
}

func (p *Planner) planUser() error {
	const nobody, highest = "65534", 1<<31 - 1
	var ids [2]int
	uid, gid, hasGroup := strings.Cut(cmp.Or(p.Spec.User, nobody), ":")
	if !hasGroup {
		gid = uid
	}
	for i, id := range [...]string{uid, gid} {
		switch id {
		case "root":
			id = "0"
		case "nobody", "nogroup":
			id = nobody
		}
		n, err := strconv.ParseUint(id, 10, 32)
		ids[i] = int(n)
		if err != nil || n > highest {
			return fault.Invalid("--user %q is not UID or UID:GID: give numbers, as in 1000:1000", p.Spec.User)
		}
	}
	p.Common.UID, p.Common.GID = ids[0], ids[1]
	return nil
}

func (p *Planner) planTerminal() error {
	switch {
	case !p.Spec.Terminal:
	case !stdio.IsTerminal(p.Spec.Stdin) || p.Spec.Stdout == nil:
		return fault.Invalid("a terminal in the jail needs a Stdin that is a terminal, and a Stdout")
	case p.Common.Merged:
		p.Common.Terminal = 3
	default:
		p.Common.Terminal = 2
	}
	return nil
}

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // from comparing values of a type that cannot be
	return a == b
}

func (p *Planner) planFilter() (err error) {
	s := p.Spec.Seccomp
	p.Common.Profile, p.Common.Trace = s.Profile != nil, s.TraceDenied
	p.Common.HasOneUser = s.Profile == nil && len(s.Allow) == 0
	p.Common.Filter, err = seccomp.New(p.filterOptions())
	if err == nil {
		err = p.Common.CheckProfile()
	}
	return fault.InSpec(err)
}

func (p *Planner) filterOptions() seccomp.Options {
	s := p.Spec.Seccomp
	return seccomp.Options{Allow: s.Allow, Profile: s.Profile, Trace: s.TraceDenied, NoSetID: p.HasVolume(ReadWrite)}
}

func (p *Planner) planTree() error {
	switch {
	case p.Spec.RootFS != "" && p.Spec.Image != "":
		return fault.Invalid("--rootfs and --image both choose the root: give one")
	case p.Spec.RootFS != "":
		tree, info, err := HostPath("--rootfs", p.Spec.RootFS)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			return fault.Invalid("--rootfs %s is not a directory: unpack it, or use `gojail image import`", p.Spec.RootFS)
		}
		p.Tree = tree
		return refuseSubmounts("--rootfs", tree)
	case p.Spec.Image != "":
		store, err := imagestore.DefaultDir()
		if err == nil {
			p.Image, err = imagestore.Open(store, p.Spec.Image)
		}
		if err != nil {
			return fault.InSpec(err)
		}
		p.Tree, _, err = HostPath("--image", p.Image.Root)
		return err
	}
	return nil
}

// Share plans the box for a pool's jobs. It shows Python, if there is one.
func (p *Planner) Share() (err error) {
	if s := &p.Spec; s.Stdin != nil || s.Stdout != nil || s.Stderr != nil || len(s.Command) > 0 || s.Code != "" ||
		len(s.Fetch) > 0 || s.Diff || s.IsReply() || s.IsJudged() {
		return fault.Invalid("the Spec of a pool or session takes no Command, Code or streams, nor Reply, Cases, Tests, Fetch or Diff: " +
			"those belong to each Job")
	}
	p.sessionTools = sync.OnceValue(p.findInterpreters)
	p.sharedPython, err = p.findPython()
	if err != nil && p.Spec.Python != "" {
		return err
	}
	if p.Shared, err = p.planBox(p.Spec.Limits, p.sharedPython, true); err != nil {
		return err
	}
	p.reachVolumes(p.Shared)
	if root, isPossible := p.Shared.Root.Resizable(); isPossible && p.Isolation.IsLinux {
		box := *p.Shared
		box.Root, p.Resizable = root, &box
	}
	p.replaceable, p.linked = listReplaceable(&p.Shared.Root), listLinkedVolumes(p.Spec.Volumes)
	return nil
}
