package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/rootfs"
)

// A Workspace is a session's box, decided. Nothing can be mounted in it later, so it shows the
// interpreter of every language, and the program of the step that opens it.
type Workspace struct {
	Box   *sandbox.Plan  // unless it is Lasting, it takes only the interpreter
	Files []sandbox.File // the Spec's

	planner *Planner
	shown   interp.Installation
}

// A StepKind says what runs a session's job.
type StepKind int

// The kinds.
const (
	OwnProcess StepKind = iota
	InInterpreter
	OnlyFiles
)

// findInterpreters leaves out one that is broken, and a step then hears that it is not there.
func (p *Planner) findInterpreters() interp.Installation {
	shown := p.sharedPython
	for _, language := range p.Languages.All() {
		for _, name := range language.Run.Programs {
			if isRelative(name) || language.Name == "typescript" && !language.IsDefined {
				break // a product, or JavaScript's interpreter again
			}
			if installation, err := interp.Resolve(name, interp.Caller{}); err == nil {
				dirs := appendNew(shown.BinDirs, installation.BinDirs)
				shown = p.beside(shown, installation)
				shown.BinDirs = dirs
				break
			}
		}
	}
	return shown
}

// Workspace decides the box for a session whose first job is given.
func (p *Planner) Workspace(first *Job) (_ *Workspace, err error) {
	w, box := &Workspace{planner: p, shown: p.sharedPython}, *p.Shared
	if w.Files, err = p.planFiles(&p.Spec.Job, p.placeFile); err != nil {
		return nil, err
	}
	if p.Isolation.IsLinux && p.Tree == "" {
		w.shown = p.sessionTools()
		if len(first.Command) > 0 && p.mayBeTheHosts(first.Command[0], first) {
			own, _ := interp.Resolve(first.Command[0], interp.Caller{})
			w.shown = p.beside(w.shown, own)
		}
	}
	stated := p.Spec.Limits
	if tighter, err := first.Limits.within(stated); err == nil && first.IsPython() && !first.Background {
		stated.Memory, stated.CPUs = tighter.Memory, tighter.CPUs // the interpreter's, which reads its size from the box
	}
	if caches := p.goCacheCopy(); caches != nil || !sameView(w.shown, p.sharedPython) || stated != p.Spec.Limits {
		own, err := p.planBox(stated, w.shown, true, caches...)
		if err != nil {
			return nil, err
		}
		box = *own
		p.reachVolumes(&box)
	}
	if root, isPossible := box.Root.Resizable(); isPossible && p.Isolation.IsLinux { // for the names of its steps' cgroups
		box.Root = root
	}
	box.Lasting, box.Pauses, box.Channel = p.Isolation.IsLinux, true, !p.Isolation.IsLinux
	w.Box = &box
	return w, nil
}

// mayBeTheHosts is false of a path in a request, which must not choose what the jail sees of the host.
func (p *Planner) mayBeTheHosts(name string, job *Job) bool {
	return !strings.Contains(name, "/") || job.IsAttached && !p.InVolume(from(p.JailPath(job.Workdir), name))
}

// find takes the caller's meaning of a name if the box shows that, and otherwise leaves it to the jail's PATH.
func (w *Workspace) find(name string, plan *Plan) (none interp.Installation) {
	p := w.planner
	if p.Tree != "" || !p.mayBeTheHosts(name, &plan.Job) || lastValue(plan.Job.Env, "PATH") != "" {
		return none
	}
	installation, err := interp.Resolve(name, interp.Caller{})
	if err != nil || !sameView(p.beside(w.shown, installation), w.shown) {
		return none
	}
	return installation
}

// Step decides a job. env is what earlier steps have set. Unless running is zero, it holds
// the limits that the session's interpreter was started with.
func (w *Workspace) Step(job Job, env []string, running Limits) (*Plan, error) {
	p := w.planner
	kind, err := w.kindOf(&job)
	if err != nil {
		return nil, err
	}
	runsNothing := job.RunsNothing() // even if it takes the interpreter to reach the files
	if fixed := (Limits{Memory: running.Memory, Pids: running.Pids, CPUs: running.CPUs}); kind == InInterpreter {
		job.Language, job.Limits = "python", job.Limits.or(fixed)
		if fixed != (Limits{}) && fixed.or(job.Limits) != job.Limits {
			return nil, fault.Invalid("the memory, pids-limit and cpus of a session's Python are set by its first step: " +
				"run python as a command, or start another session")
		}
	}
	base := rootfs.Home
	if runsNothing && job.Workdir != "" {
		base = p.JailPath(job.Workdir)
	}
	inputs, err := p.planFiles(&job, func(name string) (string, error) { return placeIn(base, name) })
	if err != nil {
		return nil, err
	}
	names := make(map[string][]byte, len(inputs))
	for name := range job.Files {
		if base != rootfs.Home {
			name = from(base, name)
		}
		names[name] = nil
	}
	// These are read after the step has ended.
	job.Env, job.Labels, job.Files = slices.Concat(env, job.Env), maps.Clone(job.Labels), names
	step, err := p.begin(job)
	if err != nil {
		return nil, err
	}
	step.Box, step.Kind, step.Inputs, step.workspace, step.shown = w.Box, kind, inputs, w, w.shown
	if kind == InInterpreter { // for its hints
		step.Program.Args = []string{"python3"}
		p.planEnvironment(step, p.binDirs(p.sharedPython, w.shown))
	}
	if step.RunsNothing = runsNothing; kind != OwnProcess {
		return step, checkCode(job.Code)
	}
	step.Program.Background = job.Background
	step.Program.Merged = job.IsAttached && job.Live[0] != nil && sameWriter(job.Live[0], job.Live[1])
	return step, w.planProgram(step)
}

func (w *Workspace) planProgram(plan *Plan) error {
	own, err := w.planner.planCommand(plan)
	if err == nil {
		w.planner.complete(plan, own, w.shown)
	}
	return err
}

// IsPython is true of a job that a session's interpreter could run.
func (j *Job) IsPython() bool {
	language, err := snippet.Set{}.Lookup(cmp.Or(j.Language, "python"))
	return err == nil && language.Name == "python" && len(j.Command) == 0
}

func (w *Workspace) kindOf(job *Job) (StepKind, error) {
	_, err := w.planner.Languages.Lookup(cmp.Or(job.Language, "python"))
	refuse := func(what string) (StepKind, error) {
		return 0, fault.Invalid("under --isolation %s a session runs only Python steps, and cannot %s: "+
			"use subprocess in a step, or --isolation namespaces", w.planner.Spec.Isolation, what)
	}
	isPython := job.IsPython()
	switch {
	case err != nil:
		return 0, fault.InSpec(err)
	case job.RunsNothing() && job.Background:
		return 0, fault.Invalid("background needs a command or code")
	case w.Box.Lasting && job.Fork != "" && !w.planner.Isolation.IsNative:
		return 0, fault.Invalid("--isolation %s cannot honour fork: start a session and repeat the steps, "+
			"or use --isolation namespaces", w.planner.Spec.Isolation)
	case w.Box.Lasting && job.RunsNothing():
		return OnlyFiles, nil
	case w.Box.Lasting && (job.Background || !isPython):
		return OwnProcess, nil
	case w.Box.Lasting:
	case job.Background:
		return refuse("run one in the background")
	case job.Fork != "":
		return refuse("be forked")
	case !isPython:
		return refuse("run a command or another language")
	}
	return InInterpreter, nil
}

// Interpreter decides the program that runs a session's Python steps, for the step that starts it.
func (w *Workspace) Interpreter(step *Plan) (*Plan, error) {
	p := w.planner
	env := step.Job.Env[len(p.Spec.Env):]
	code := pyhost.Session(p.Spec.Preload, lastValue(step.Job.Env, "PATH") != "")
	plan, err := p.begin(Job{Code: code, Env: env, Limits: step.Job.Limits})
	if err != nil {
		return nil, err
	}
	plan.Box, plan.workspace, plan.Program.Channel = w.Box, w, true
	if !w.Box.Lasting {
		plan.Program.Files = slices.Clone(w.Files)
	}
	return plan, w.planProgram(plan)
}

// MergeEnv returns the variables of a session once a step has added its own.
func MergeEnv(env, added []string) []string { return lastOfEachName(slices.Concat(env, added)) }
