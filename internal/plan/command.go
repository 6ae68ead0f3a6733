package plan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/rootfs"
)

// planCommand decides the program's arguments, and returns the installation that it needs.
// Its Path is empty if the program is to be looked for in the jail.
func (p *Planner) planCommand(plan *Plan) (installation interp.Installation, err error) {
	job := &plan.Job
	switch {
	case len(job.Command) == 0 && (job.Code != "" || job.Language != ""):
		installation, err = p.planCode(plan)
	case len(job.Command) == 0 || job.Command[0] == "":
		err = fault.Invalid("there is nothing to run: give a command or code")
	case job.Code != "" || job.Language != "":
		err = fault.Invalid("a command cannot have code or a language too: give one of the two")
	default:
		plan.Program.Args = slices.Clone(job.Command)
		installation, err = p.find(job.Command[0], plan, false)
	}
	if err != nil {
		return installation, err
	}
	for i, arg := range plan.Program.Args {
		if len(arg) > maxArgument || strings.Contains(arg, "\x00") {
			return installation, fault.Invalid("argument %d has a NUL byte or is over 128 KiB, which no program can take: pass it on stdin, or use `gojail eval`", i)
		}
	}
	if installation.Path != "" {
		plan.Program.Paths = []string{installation.Path}
		// An interpreter finds its library from argv[0], on a PATH that is not the caller's.
		if len(installation.Binds)+len(installation.Links) > 0 || strings.HasPrefix(path.Base(installation.Path), "python") {
			plan.Program.Args[0] = installation.Path
		}
	}
	return installation, nil
}

func (p *Planner) pythonName() string { return cmp.Or(p.Spec.Python, "python3") }

func (p *Planner) findPython() (interp.Installation, error) {
	if p.Shared != nil && p.sharedPython.Path != "" {
		return p.sharedPython, nil
	}
	if p.Tree != "" || p.InVolume(path.Clean(p.pythonName())) {
		return interp.Installation{}, nil
	}
	installation, err := interp.Resolve(p.pythonName(), interp.Caller{})
	if errors.Is(err, interp.ErrNotFound) {
		return installation, fmt.Errorf("%w: %s; choose an interpreter with --python", fault.ErrNotFound, p.pythonName())
	}
	return installation, fault.InSpec(err)
}

// find looks on the host for a command, unless it can only mean something in the jail.
func (p *Planner) find(name string, plan *Plan, isTheSpecs bool) (none interp.Installation, _ error) {
	isPath, inJail := strings.Contains(name, "/"), plan.JailPath(name)
	switch {
	case plan.workspace != nil:
		return plan.workspace.find(name, plan), nil
	case p.Tree != "" || isPath && (p.InVolume(inJail) || HasFile(plan.Program.Files, inJail)):
		return none, nil
	case !isPath && slices.ContainsFunc(strings.Split(lastValue(plan.Job.Env, "PATH"), ":"), p.InVolume):
		return none, nil
	}
	installation, err := interp.Resolve(name, interp.Caller{})
	switch {
	case errors.Is(err, interp.ErrNotFound):
		if info, err := os.Stat(name); isPath && p.Shared == nil && err == nil && info.Mode().IsRegular() {
			return none, fmt.Errorf("%w %s: %w; chmod +x it, or name its interpreter before it",
				fault.ErrNotExecutable, name, os.ErrPermission)
		}
		return none, nil
	case err != nil:
		return none, fault.InSpec(err)
	case p.Shared != nil && isPath && !isTheSpecs && !sameView(p.withPython(installation, &plan.Job), p.sharedPython):
		return none, nil // a pool's job cannot choose which of the host's files the jail sees
	}
	return installation, nil
}

// withPython adds the Python installation where the user may expect it: in a pool, beside
// code in another language, or when it was named.
func (p *Planner) withPython(installation interp.Installation, job *Job) interp.Installation {
	if p.Shared == nil && p.Spec.Python == "" && len(job.Command) > 0 {
		return installation
	}
	python, _ := p.findPython() // the command does not depend on it
	return p.beside(python, installation)
}

// beside adds to an installation what another has beyond it and the tools. That one goes first on PATH.
func (p *Planner) beside(base, other interp.Installation) interp.Installation {
	present := base.With(p.tools)
	for _, bind := range other.Binds {
		if !slices.ContainsFunc(present.Binds, func(dir string) bool { return within(bind, dir) }) {
			base.Binds = append(slices.Clip(base.Binds), bind)
		}
	}
	for _, link := range other.Links {
		if !slices.Contains(present.Links, link) {
			base.Links = append(slices.Clip(base.Links), link)
		}
	}
	base.BinDirs = appendNew(other.BinDirs, base.BinDirs)
	return base
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}

func sameView(a, b interp.Installation) bool {
	return slices.Equal(a.Binds, b.Binds) && slices.Equal(a.Links, b.Links)
}

func installationMounts(installation interp.Installation) (mounts []rootfs.Mount, err error) {
	for _, bind := range installation.Binds {
		info, err := os.Stat(bind)
		if err != nil {
			return nil, fault.InSpec(err)
		}
		mounts = append(mounts, privateBind(bind, bind, info))
	}
	for _, link := range installation.Links {
		mounts = append(mounts, rootfs.Mount{Kind: rootfs.Link, Source: link.Target, Target: link.Path})
	}
	return mounts, nil
}
