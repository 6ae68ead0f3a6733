package jail

import (
	"cmp"
	"io"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A planner is a checked Spec. It turns jobs into plans, deciding or refusing all that can
// be before a process exists. It reads the host and changes nothing.
type planner struct {
	spec   Spec // with its defaults filled in
	mounts []rootfs.Mount
	tree   string
	image  *imagestore.Image
	egress *egress.Rules // nil without a network
	common sandbox.Plan  // but for the root

	// The jail that most jobs of a pool fit, and the installation that it shows.
	shared       *sandbox.Plan
	sharedPython interp.Installation
	sources      sourceList
	linked       []linkedVolume
}

// A plan is one run, decided.
type plan struct {
	job     Job // with the Spec's share merged in
	walls   *sandbox.Plan
	program sandbox.Program
}

func newPlanner(spec Spec) (_ *planner, err error) {
	spec.Limits = spec.Limits.or(DefaultLimits())
	spec.Dir = cmp.Or(spec.Dir, rootfs.Home)
	spec.Isolation = cmp.Or(spec.Isolation, isolationNamespaces)
	p := &planner{spec: spec}
	p.common = sandbox.Plan{
		Limits: spec.Limits.forSandbox(), Init: "/proc/self/exe",
		CgroupParent: spec.CgroupParent, RequireCgroups: spec.RequireCgroups,
	}
	if p.mounts, err = userMounts(&spec); err != nil {
		return nil, err
	}
	for _, step := range [...]func() error{spec.Limits.check, p.planUser, p.planTerminal, p.planNetwork, p.planFilter, p.planTree, p.checkExecutable} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *planner) close() {
	if p.image != nil {
		_ = p.image.Close()
	}
}

func (p *planner) checkExecutable() error {
	if p.spec.Executable == "" {
		return nil
	}
	var err error
	if p.common.Init, err = exec.LookPath(p.spec.Executable); err != nil {
		return invalid("the Executable must be an installed gojail: %w", err)
	}
	return nil
}

func (p *planner) planUser() error {
	const nobody, highest = "65534", 1<<31 - 1
	var ids [2]int
	uid, gid, hasGroup := strings.Cut(cmp.Or(p.spec.User, nobody), ":")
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
		if ids[i] = int(n); err != nil || n > highest {
			return invalid("--user %q is not UID or UID:GID: give numbers, as in 1000:1000", p.spec.User)
		}
	}
	p.common.UID, p.common.GID = ids[0], ids[1]
	return nil
}

func (p *planner) planTerminal() error {
	switch {
	case !p.spec.Terminal:
	case !stdio.IsTerminal(p.spec.Stdin) || p.spec.Stdout == nil:
		return invalid("a terminal in the jail needs a Stdin that is a terminal, and a Stdout")
	case p.merged():
		p.common.Terminal = 3
	default:
		p.common.Terminal = 2
	}
	return nil
}

// merged reports whether stdout and stderr go to the same place.
func (p *planner) merged() bool {
	return p.spec.Stdout != nil && sameWriter(p.spec.Stdout, p.spec.Stderr)
}

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // from comparing values of a type that cannot be
	return a == b
}

func (p *planner) planNetwork() error {
	n := p.spec.Network
	if len(n.AllowHosts) == 0 && len(n.AddHosts) == 0 && n.UpstreamProxy == "" {
		return nil
	}
	rules, err := egress.Parse(egress.Config{
		Allow: n.AllowHosts, Pins: n.AddHosts, Upstream: n.UpstreamProxy, AllowECH: n.AllowECH,
	})
	if err != nil {
		return &SpecError{err}
	}
	if len(n.AllowHosts) > 0 {
		p.egress, p.common.ProxyPort = rules, egress.Port
	}
	return nil
}

func (p *planner) hasVolume(mode Mode) bool {
	return slices.ContainsFunc(p.mounts, func(m rootfs.Mount) bool { return m.Private && modeOf(m) == mode })
}

func (p *planner) planFilter() (err error) {
	s := p.spec.Seccomp
	p.common.Profile, p.common.Trace = s.Profile != nil, s.TraceDenied
	p.common.HasOneUser = s.Profile == nil && len(s.Allow) == 0
	p.common.Filter, err = seccomp.New(seccomp.Options{Allow: s.Allow, Profile: s.Profile, Trace: s.TraceDenied, NoSetID: p.hasVolume(ReadWrite)})
	if err == nil {
		err = p.common.CheckProfile()
	}
	if err != nil {
		return &SpecError{err}
	}
	return nil
}

func (p *planner) planTree() error {
	switch {
	case p.spec.RootFS != "" && p.spec.Image != "":
		return invalid("--rootfs and --image both choose the root: give one")
	case p.spec.RootFS != "":
		tree, info, err := hostPath("--rootfs", p.spec.RootFS)
		if err == nil && !info.IsDir() {
			return invalid("--rootfs %s is not a directory: unpack it, or use `gojail image import`", p.spec.RootFS)
		}
		if p.tree = tree; err != nil {
			return err
		}
		return refuseSubmounts("--rootfs", tree)
	case p.spec.Image != "":
		store, err := imagestore.DefaultDir()
		if err == nil {
			p.image, err = imagestore.Open(store, p.spec.Image)
		}
		if err != nil {
			return &SpecError{err}
		}
		p.tree, _, err = hostPath("--image", p.image.Root)
		return err
	}
	return nil
}

// ownJob is the job that a Spec describes by itself.
func (s *Spec) ownJob() Job { return Job{Command: s.Command, Code: s.Code, Language: s.Language} }

// share plans the jail for a pool's jobs. It shows Python, if there is one.
func (p *planner) share() (err error) {
	if p.spec.Stdin != nil || p.spec.Stdout != nil || p.spec.Stderr != nil || len(p.spec.Command) > 0 || p.spec.Code != "" {
		return invalid("the Spec of a pool or session takes no Command, Code or streams: those belong to each Job")
	}
	if p.sharedPython, err = p.findPython(); err != nil && p.spec.Python != "" {
		return err
	}
	if p.shared, err = p.planWalls(p.spec.Limits, p.sharedPython); err != nil {
		return err
	}
	p.sources, p.linked = listSources(&p.shared.Root), listLinkedVolumes(p.spec.Volumes)
	return nil
}

// merge adds what the Spec gives to every job.
func (p *planner) merge(job Job) (_ Job, err error) {
	if job.Limits, err = job.Limits.within(p.spec.Limits); err != nil {
		return job, err
	}
	for key, value := range p.spec.Labels {
		if own, set := job.Labels[key]; set && own != value {
			return job, invalid("the label %q is set for all jobs, and a job cannot change it", key)
		}
	}
	job.Labels, job.Files = union(p.spec.Labels, job.Labels), union(p.spec.Files, job.Files)
	job.Env = slices.Concat(p.spec.Env, job.Env)
	size := 0
	for _, text := range slices.Concat(job.Command, job.Env) {
		size += len(text) + 1 + 8 // with its end and its pointer
	}
	if size > maxArguments {
		return job, invalid("the arguments and variables are over 2 MiB together, which no program can take: pass the data in a file")
	}
	return job, checkEnvironment(job.Env)
}

func union[V any](base, over map[string]V) map[string]V {
	if len(base) == 0 {
		return over
	}
	all := maps.Clone(base)
	maps.Copy(all, over)
	return all
}

func (p *planner) plan(job Job) (*plan, error) {
	job, err := p.merge(job)
	if err != nil {
		return nil, err
	}
	result := &plan{job: job, walls: p.shared}
	result.program = sandbox.Program{Dir: p.spec.Dir, Limits: job.Limits.forSandbox()}
	if result.program.Files, err = p.planFiles(job.Files); err != nil {
		return nil, err
	}
	installation, err := p.planCommand(result)
	if err != nil {
		return nil, err
	}
	shown := p.withPython(installation, &job)
	if p.shared == nil || job.Limits.processors() != p.spec.Limits.processors() || !sameView(shown, p.sharedPython) {
		if result.walls, err = p.planWalls(job.Limits, shown); err != nil {
			return nil, err
		}
	}
	p.planEnvironment(result, shown.BinDirs)
	return result, nil
}

func (p *planner) planWalls(limits Limits, shown interp.Installation) (*sandbox.Plan, error) {
	extra, err := installationMounts(shown)
	if err != nil {
		return nil, err
	}
	walls := p.common
	walls.Root, err = rootfs.Plan(rootfs.Options{
		Tree: p.tree, UID: walls.UID, GID: walls.GID, Hostname: sandbox.Hostname, CPUs: limits.processors(),
		Extra: append(extra, p.javaLaunchers()...), User: p.mounts,
	})
	if err != nil {
		return nil, &SpecError{err}
	}
	if dir := p.spec.Dir; dir != rootfs.Home && (!isJailPath(dir) || !walls.Root.Has(path.Clean(dir))) {
		return nil, invalid("--workdir %s is not an absolute path that exists in the jail: mount it, as in -v .:/work -w /work", dir)
	}
	return &walls, nil
}

// inVolume reports whether a clean path in the jail is a volume or lies in one.
func (p *planner) inVolume(name string) bool {
	return slices.ContainsFunc(p.mounts, func(m rootfs.Mount) bool {
		return m.Private && (name == m.Target || rootfs.Beneath(name, m.Target))
	})
}
