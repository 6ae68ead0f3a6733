package jail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// planCommand decides the program's arguments, and returns the installation that it needs.
// Its Path is empty if the program is to be looked for in the jail.
func (p *planner) planCommand(plan *plan) (installation interp.Installation, err error) {
	job := &plan.job
	switch {
	case len(job.Command) == 0 && (job.Code != "" || job.Language != ""):
		installation, err = p.planCode(plan)
	case len(job.Command) == 0 || job.Command[0] == "":
		err = invalid("there is nothing to run: give a command or code")
	case job.Code != "" || job.Language != "":
		err = invalid("a command cannot have code or a language too: give one of the two")
	default:
		plan.program.Args = slices.Clone(job.Command)
		installation, err = p.find(job.Command[0], plan)
	}
	if err != nil {
		return installation, err
	}
	for i, arg := range plan.program.Args {
		if len(arg) > maxArgument || strings.Contains(arg, "\x00") {
			return installation, invalid("argument %d has a NUL byte or is over 128 KiB, which no program can take: pass it on stdin, or use `gojail eval`", i)
		}
	}
	if installation.Path != "" {
		plan.program.Paths = []string{installation.Path}
		// An interpreter finds its library from argv[0], on a PATH that is not the caller's.
		if len(installation.Binds)+len(installation.Links) > 0 || strings.HasPrefix(path.Base(installation.Path), "python") {
			plan.program.Args[0] = installation.Path
		}
	}
	return installation, nil
}

func (p *planner) planCode(plan *plan) (installation interp.Installation, err error) {
	job := &plan.job
	language, err := snippet.Lookup(cmp.Or(job.Language, "python"))
	if err != nil {
		return installation, &SpecError{err}
	}
	job.Language = language.Name
	if len(job.Code) > maxCode {
		return installation, errCodeTooLong()
	}
	interpreter := p.pythonName()
	if language.Interpreters == nil {
		installation, err = p.findPython()
	}
	for _, interpreter = range language.Interpreters {
		if installation, err = p.find(interpreter, plan); installation.Path != "" || p.tree != "" {
			break
		}
	}
	name := language.File
	for taken := true; taken; {
		file := path.Join(rootfs.Home, name)
		if taken = p.inVolume(file) || hasFile(plan.program.Files, file); taken {
			name = "_" + name
		}
	}
	file := path.Join(rootfs.Home, name)
	plan.program.Files = append(plan.program.Files, sandbox.File{Path: file, Content: []byte(job.Code)})
	plan.program.Args = slices.Concat([]string{interpreter}, language.Args, []string{file})
	return installation, err
}

func errCodeTooLong() error {
	return invalid("the code is over the limit of %s: pass data as a file or a volume", units.FormatSize(maxCode))
}

func (p *planner) pythonName() string { return cmp.Or(p.spec.Python, "python3") }

func (p *planner) findPython() (interp.Installation, error) {
	if p.shared != nil && p.sharedPython.Path != "" {
		return p.sharedPython, nil
	}
	if p.tree != "" || p.inVolume(path.Clean(p.pythonName())) {
		return interp.Installation{}, nil
	}
	installation, err := interp.Resolve(p.pythonName(), interp.Caller{})
	if errors.Is(err, interp.ErrNotFound) {
		return installation, fmt.Errorf("%w: %s; choose an interpreter with --python", ErrNotFound, p.pythonName())
	} else if err != nil {
		return installation, &SpecError{err}
	}
	return installation, nil
}

// find looks on the host for a command, unless it can only mean something in the jail.
func (p *planner) find(name string, plan *plan) (none interp.Installation, _ error) {
	isPath, inJail := strings.Contains(name, "/"), p.jailPath(name)
	switch {
	case p.tree != "" || isPath && (p.inVolume(inJail) || hasFile(plan.program.Files, inJail)):
		return none, nil
	case !isPath && slices.ContainsFunc(strings.Split(lastValue(plan.job.Env, "PATH"), ":"), p.inVolume):
		return none, nil
	}
	installation, err := interp.Resolve(name, interp.Caller{})
	switch {
	case errors.Is(err, interp.ErrNotFound):
		if info, err := os.Stat(name); isPath && p.shared == nil && err == nil && info.Mode().IsRegular() {
			return none, fmt.Errorf("%w %s: %w; chmod +x it, or name its interpreter before it", ErrNotExecutable, name, os.ErrPermission)
		}
		return none, nil
	case err != nil:
		return none, &SpecError{err}
	case p.shared != nil && isPath && !sameView(p.withPython(installation, &plan.job), p.sharedPython):
		return none, nil // a pool's job cannot choose which of the host's files the jail sees
	}
	return installation, nil
}

// withPython adds the Python installation where the user may expect it: in a pool, beside
// code in another language, or when it was named.
func (p *planner) withPython(installation interp.Installation, job *Job) interp.Installation {
	if p.shared == nil && p.spec.Python == "" && len(job.Command) > 0 {
		return installation
	}
	python, _ := p.findPython() // the command does not depend on it
	for _, bind := range installation.Binds {
		if !slices.ContainsFunc(python.Binds, func(dir string) bool { return bind == dir || rootfs.Beneath(bind, dir) }) {
			python.Binds = append(slices.Clip(python.Binds), bind)
		}
	}
	python.Links = appendNew(python.Links, installation.Links)
	python.BinDirs = appendNew(installation.BinDirs, python.BinDirs)
	return python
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
	covered := func(name string) bool {
		return slices.ContainsFunc(installation.Binds, func(bind string) bool { return rootfs.Beneath(name, bind) })
	}
	for _, bind := range installation.Binds {
		info, err := os.Stat(bind)
		if err != nil {
			return nil, &SpecError{err}
		}
		if !covered(bind) {
			mounts = append(mounts, rootfs.Mount{Kind: rootfs.Bind, Source: bind, Target: bind, IsFile: !info.IsDir(), Private: true})
		}
	}
	for _, link := range installation.Links {
		if !covered(link.Path) {
			mounts = append(mounts, rootfs.Mount{Kind: rootfs.Link, Source: link.Target, Target: link.Path})
		}
	}
	return mounts, nil
}
