package plan

import (
	"maps"
	"path"
	"slices"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/rootfs"
)

// A Plan is one run, decided.
type Plan struct {
	Job     Job // with the Spec's share merged in
	Box     *sandbox.Plan
	Program sandbox.Program

	Language    *snippet.Language // nil for a command
	RunsProduct bool              // its program is one of the files that came with it

	// These are for a session's step.
	Kind        StepKind
	RunsNothing bool
	Inputs      []sandbox.File // to write before it
	Scripts     []string       // the files and directories that have its code, and end with it

	shown     interp.Installation // its Path is the program's, if that is the host's
	workspace *Workspace
}

// Plan decides a job.
func (p *Planner) Plan(job Job) (*Plan, error) {
	if job.Background || job.Fork != "" {
		return nil, fault.Invalid("background and fork are for a step of a session: name one")
	}
	plan, err := p.begin(job)
	if err != nil {
		return nil, err
	}
	limits := plan.Job.Limits
	if plan.Program.Files, err = p.planFiles(&plan.Job, p.placeFile); err != nil {
		return nil, err
	}
	installation, err := p.planCommand(plan)
	if err != nil {
		return nil, err
	}
	shown := p.withPython(installation, &plan.Job)
	shared, caches := p.Spec.Limits, p.cachesOf(plan)
	fits := p.Shared != nil && caches == nil && limits.processors() == shared.processors() && sameView(shown, p.sharedPython)
	switch {
	case fits && limits.Memory == shared.Memory && limits.CPUs == shared.CPUs:
	case fits && p.Resizable != nil:
		plan.Box, plan.Program.Sizes = p.Resizable, rootfs.Sizes(limits.Memory, limits.CPUs)
	default:
		if plan.Box, err = p.planBox(limits, shown, plan.Job.Language != "", caches...); err != nil {
			return nil, err
		}
		if len(job.Fetch) > 0 || job.Diff {
			p.reachVolumes(plan.Box)
		}
	}
	p.complete(plan, installation, shown)
	return plan, nil
}

// complete is for a program whose box is known.
func (p *Planner) complete(plan *Plan, own, shown interp.Installation) {
	p.planEnvironment(plan, p.binDirs(own, shown))
	p.addSupport(plan)
	plan.shown, plan.shown.Path = shown, own.Path
}

// begin adds what the Spec gives to every job.
func (p *Planner) begin(job Job) (_ *Plan, err error) {
	if job.Limits, err = p.LimitsOf(&job); err != nil {
		return nil, err
	}
	if err := p.checkPaths(&job); err != nil {
		return nil, err
	}
	for key, value := range p.Spec.Labels {
		if own, set := job.Labels[key]; set && own != value {
			return nil, fault.Invalid("the label %q is set for all jobs, and a job cannot change it", key)
		}
	}
	job.Labels, job.Files = union(p.Spec.Labels, job.Labels), union(p.Spec.Files, job.Files)
	job.Env = slices.Concat(p.Spec.Env, job.Env)
	size := 0
	for _, text := range slices.Concat(job.Command, job.Env) {
		size += len(text) + 1 + 8 // with its end and its pointer
	}
	if size > maxArguments {
		return nil, fault.Invalid("the arguments and variables are over 2 MiB together, which no program can take: " +
			"pass the data in a file")
	}
	program := sandbox.Program{Dir: p.Spec.Dir, Limits: job.Limits.forSandbox()}
	if job.Workdir != "" {
		program.Dir = p.JailPath(job.Workdir)
	}
	return &Plan{Job: job, Box: p.Shared, Program: program}, checkEnvironment(job.Env)
}

func union[V any](base, over map[string]V) map[string]V {
	if len(base) == 0 {
		return over
	}
	all := maps.Clone(base)
	maps.Copy(all, over)
	return all
}

func (p *Planner) planBox(limits Limits, shown interp.Installation, runsCode bool, caches ...rootfs.Mount) (*sandbox.Plan, error) {
	extra, err := installationMounts(shown.With(p.tools))
	if err != nil {
		return nil, err
	}
	if runsCode {
		extra = append(extra, supportMounts()...)
	}
	box := p.Common
	box.Root, err = rootfs.Plan(rootfs.Options{
		Tree: p.Tree, UID: box.UID, GID: box.GID, Hostname: sandbox.Hostname, CPUs: limits.processors(),
		Memory: limits.Memory, Bandwidth: limits.CPUs, List: skeleton.Own().List,
		Extra: slices.Concat(p.withAliases(extra), p.caches, caches, p.javaLaunchers(), p.trust), User: p.mounts,
	})
	if err != nil {
		return nil, fault.InSpec(err)
	}
	if dir := p.Spec.Dir; dir != rootfs.Home && (!isJailPath(dir) || !box.Root.Has(path.Clean(dir))) {
		return nil, fault.Invalid("--workdir %s is not an absolute path that exists in the jail: "+
			"mount it, as in -v .:/work -w /work", dir)
	}
	return &box, nil
}
