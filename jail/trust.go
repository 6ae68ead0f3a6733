package jail

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/rootfs"
)

// A template may mount and make namespaces, and is outside each job's limits and audit record.
// So only the host's Python and the preloaded modules run in one: it has no image, no volume
// where anything would look for it, and of the Spec's files only those modules.

// asideDir is where a template keeps the volumes for its jobs. Each job's own /tmp covers it.
const asideDir = rootfs.Home + "/.gojail-volume-"

// userSite holds the packages that Python finds through HOME.
const userSite = rootfs.Home + "/.local"

func (p *planner) volumeTargets() (targets []string) {
	for _, m := range p.mounts {
		if m.Private {
			targets = append(targets, m.Target)
		}
	}
	return targets
}

// pythonIsTheHosts reports whether Python starts from the same files without the tree and the
// volumes as with them. What a volume adds to sys.path, each job looks at for itself.
func (p *planner) pythonIsTheHosts() bool {
	python := p.sharedPython
	if p.tree != "" || python.Path == "" {
		return false
	}
	needed := append([]string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/sys", userSite}, python.Binds...)
	for _, link := range python.Links {
		needed = append(needed, link.Path)
	}
	for _, pair := range p.spec.Env {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "HOME", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT":
			for place := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ':' || c == ' ' }) {
				needed = append(needed, p.jailPath(place))
			}
		}
	}
	return !slices.ContainsFunc(p.volumeTargets(), func(volume string) bool {
		return slices.ContainsFunc(needed, func(place string) bool {
			return place == volume || rootfs.Beneath(place, volume) || rootfs.Beneath(volume, place)
		})
	})
}

// withVolumesAside returns the shared layout with an empty mount point in the place of each
// volume, and where each has gone.
func (p *planner) withVolumesAside() (_ rootfs.Layout, aside map[string]string) {
	layout, targets := p.shared.Root.ForNesting(), p.volumeTargets()
	aside = map[string]string{}
	for i, m := range layout.Mounts {
		if !slices.Contains(targets, m.Target) {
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
	if dir := path.Clean(p.spec.Dir); p.inVolume(dir) {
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

func (p *planner) preloads(module string) bool {
	return slices.ContainsFunc(p.spec.Preload, func(name string) bool { return strings.HasPrefix(name+".", module+".") })
}

// otherFiles lists the Spec's files that are no part of a preloaded module.
func (p *planner) otherFiles() (paths []string) {
	files, _ := p.planFiles(p.spec.Files) // planning the template refuses bad ones
	for _, file := range files {
		if !p.preloads(moduleOf(file.Path)) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// importFirst has a Python job import the preloaded modules by itself, if it starts cold.
func (p *planner) importFirst(program *sandbox.Program) {
	if len(p.spec.Preload) > 0 {
		program.Args = slices.Insert(program.Args, len(program.Args)-1, "-c", pyhost.Preloader(p.spec.Preload))
	}
}

// checkPreload makes a misspelt module an error now, and not in each job. Where a template
// cannot tell, it takes a job, with a job's limits, policy and record.
func (p *Pool) checkPreload(ctx context.Context) error {
	if s := p.supervisor; p.template != nil {
		err := p.template.check(ctx)
		_, missing := errors.AsType[pyhost.PreloadError](err)
		if !missing || len(s.volumeTargets())+len(s.otherFiles()) == 0 {
			return err
		}
		p.template, p.warm = nil, nil
	}
	result, err := p.Run(ctx, Job{Code: "# imports the --preload modules"})
	result.Close()
	if _, bad := errors.AsType[*SpecError](err); bad || errors.Is(err, ErrNotFound) || ctx.Err() != nil {
		return err
	}
	complaint := lastLine(result.Stderr)
	if result.ExitCode != 0 && strings.HasPrefix(complaint, "cannot preload ") {
		return preloadFailure(pyhost.PreloadError(complaint))
	}
	return nil
}
