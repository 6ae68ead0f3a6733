package plan

import (
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A template may enter its jobs' namespaces, and is outside each job's limits and audit record.
// So only the host's Python and the preloaded modules run in one: it has no image, no volume
// where anything would look for it, and of the Spec's files only those modules.

// asideDir is where a template keeps the volumes for its jobs. Each job's own /tmp covers it.
const asideDir = rootfs.Home + "/.gojail-volume-"

// userSite holds the packages that Python finds through HOME.
const userSite = rootfs.Home + "/.local"

// MayFork is false where forked jobs could not have the same walls as cold ones, or would share what they write.
func (p *Planner) MayFork() bool {
	return p.Isolation.IsNative && !p.HasVolume(ReadWrite) && !p.HasVolume(CopyOnWrite) &&
		!p.Common.Profile && !p.Common.Trace && p.Common.UID != 0 && !p.Common.Dials
}

// Template plans a template that has up to jails boxes within its own, and returns the Aside of those.
// Its limits cover the preloaded modules and the forks that are on their way; each job has a cgroup of its own.
func (p *Planner) Template(jails int) (template *Plan, aside map[string]string, err error) {
	const memoryForModules, spareThreads = 2 << 30, 256
	withheld := p.Withheld()
	options := p.warm.Options
	if options == nil {
		options = []string{p.sharedPython.Path}
	}
	if template, err = p.Plan(Job{Code: pyhost.Template(p.Spec.Preload, withheld, options)}); err != nil {
		return nil, nil, err
	}
	if program := &template.Program; p.warm.Options != nil {
		program.Args, program.Env = slices.Concat(options, program.Args[1:]), p.warm.Env
	}
	template.Program.Files = slices.DeleteFunc(template.Program.Files, func(f sandbox.File) bool {
		return slices.Contains(withheld, f.Path)
	})
	box := *template.Box
	box.Root, aside = p.withVolumesAside()
	box.ProxyPort, box.HasOneUser, box.Lasting, box.HoldsJails = 0, false, true, true
	box.Merged, box.Terminal, box.Volumes = false, 0, nil
	box.Limits = sandbox.Limits{
		Memory: max(box.Limits.Memory, memoryForModules),
		Pids:   min(jails*(box.Limits.Pids+2)+spareThreads, maxPids), // RLIMIT_NPROC counts nested jails too
		CPUs:   float64(runtime.NumCPU()),
	}
	template.Box, template.Program.Limits = &box, box.Limits
	allowed := p.Spec.Seccomp.Allow
	box.Filter, err = seccomp.New(seccomp.Options{Allow: append(slices.Clip(allowed), "setns", "unshare")})
	if err == nil {
		box.Nesting, err = seccomp.New(seccomp.Options{Allow: allowed, Template: true})
	}
	return template, aside, err
}

// SuitsTemplate reports whether a fork would run a job as a new interpreter would.
func (p *Planner) SuitsTemplate(plan *Plan, job Job) bool {
	readAtStart := func(pair string) bool {
		return slices.ContainsFunc([]string{"PYTHON", "LD_", "LC_", "LANG", "TZ=", "HOME=", "MALLOC_", "GLIBC_"},
			func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
	}
	files := plan.Program.Files
	has := func(module string) bool {
		name, _, _ := strings.Cut(rootfs.Home+"/"+module, ".")
		return HasFile(files, name+".py") || HasFile(files, name+"/__init__.py")
	}
	shadows := len(files) > 1 && (slices.ContainsFunc(pyhost.TemplateModules(), has) || HasFile(files, userSite) ||
		len(job.Files) > 0 && slices.ContainsFunc(p.Spec.Preload, has))
	return plan.Job.Language == "python" && !shadows && plan.Program.Dir == p.Spec.Dir &&
		!slices.ContainsFunc(job.Env, readAtStart)
}

// PythonIsTheHosts reports whether Python starts from the same files without the tree and the
// volumes as with them. What a volume adds to sys.path, each job looks at for itself.
func (p *Planner) PythonIsTheHosts() bool {
	python := p.sharedPython
	if p.Tree != "" || python.Path == "" {
		return false
	}
	needed := []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/sys", userSite}
	needed = append(needed, python.Binds...)
	for _, link := range python.Links {
		needed = append(needed, link.Path)
	}
	for _, pair := range p.Spec.Env {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "HOME", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT":
			for place := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ':' || c == ' ' }) {
				needed = append(needed, p.JailPath(place))
			}
		}
	}
	return !slices.ContainsFunc(p.volumePaths(), func(volume string) bool {
		return slices.ContainsFunc(needed, func(place string) bool { return within(place, volume) || within(volume, place) })
	})
}

// volumePaths lists where the jail finds the volumes, by any name.
func (p *Planner) volumePaths() (paths []string) {
	for _, m := range slices.Concat(p.Volumes(), p.aliases) {
		paths = append(paths, m.Target)
	}
	return paths
}

// withVolumesAside returns the shared layout with an empty mount point in the place of each
// volume, and where each has gone.
func (p *Planner) withVolumesAside() (_ rootfs.Layout, aside map[string]string) {
	layout := p.Shared.Root.ForNesting()
	aside = map[string]string{}
	for i, m := range layout.Mounts {
		if !slices.ContainsFunc(p.Volumes(), func(volume rootfs.Mount) bool { return volume.Target == m.Target }) {
			continue
		}
		layout.Mounts[i] = rootfs.Mount{Kind: rootfs.Dir, Target: m.Target}
		if m.IsFile {
			layout.Mounts[i].Kind = rootfs.File
		}
		aside[m.Target] = asideDir + strconv.Itoa(i)
		m.Target = aside[m.Target]
		layout.Mounts = append(layout.Mounts, m)
	}
	if dir := path.Clean(p.Spec.Dir); p.InVolume(dir) {
		layout.Mounts = append(layout.Mounts, rootfs.Mount{Kind: rootfs.Dir, Target: dir})
	}
	return layout, aside
}

// moduleOf returns the top-level module that a file in /tmp would be part of.
func moduleOf(file string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(file, rootfs.Home+"/"), "/")
	name, _, _ = strings.Cut(name, ".")
	return name
}

func (p *Planner) preloads(module string) bool {
	return slices.ContainsFunc(p.Spec.Preload, func(name string) bool { return strings.HasPrefix(name+".", module+".") })
}

// Withheld lists what only jobs have: the volumes, and the Spec's files that are no part of a preloaded module.
func (p *Planner) Withheld() []string {
	paths := p.volumePaths()
	files, _ := p.planFiles(&p.Spec.Job, p.placeFile) // planning the template refuses bad ones
	for _, file := range files {
		if !p.preloads(moduleOf(file.Path)) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// ImportFirst has a Python job import the preloaded modules by itself, if it starts cold.
func (p *Planner) ImportFirst(program *sandbox.Program) {
	if options := pythonOptions(program.Args); len(p.Spec.Preload) > 0 && options != nil {
		program.Args = slices.Insert(program.Args, len(options), "-c", pyhost.Preloader(p.Spec.Preload, options))
	}
}

// pythonOptions returns a Python's command line up to -c, -m or the file. It is nil if there is
// none of those, or an option whose effect a fork could not have.
func pythonOptions(args []string) []string {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg != "" && arg[0] != '-', (arg == "-c" || arg == "-m") && i+1 < len(args):
			return slices.Clone(args[:i])
		case len(arg) < 2 || strings.Trim(arg[1:], "uBOEsIPq") != "":
			return nil
		}
	}
	return nil
}
