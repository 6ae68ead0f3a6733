package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/rootfs"
)

// planFiles checks the files that a job brings, and has place say where each goes.
func (p *Planner) planFiles(job *Job, place func(name string) (string, error)) ([]sandbox.File, error) {
	if len(job.Files)+len(job.Executables) == 0 {
		return nil, nil
	}
	if len(job.Files) > maxFiles {
		return nil, fault.Invalid("%d files are too many: the limit is %d; use a volume", len(job.Files), maxFiles)
	}
	var planned []sandbox.File
	places := make(map[string]int, len(job.Files))
	room, total := min(homeSize(p.mounts), maxFileBytes), int64(0)
	for name, content := range job.Files {
		target, err := place(name)
		if err != nil {
			return nil, err
		} else if _, isTaken := places[target]; isTaken {
			return nil, fault.Invalid("the file %q is given twice", target)
		}
		if rootfs.Beneath(target, rootfs.Home) && !p.InVolume(target) {
			total += int64(len(content))
		}
		if total > room {
			return nil, fault.Invalid("the files do not fit in the %d bytes of /tmp: raise --tmpfs /tmp:size=, or use a volume",
				room)
		}
		places[target], planned = len(planned), append(planned, sandbox.File{Path: target, Content: content})
	}
	for _, file := range planned {
		for dir := path.Dir(file.Path); dir != "/"; dir = path.Dir(dir) {
			if _, isTaken := places[dir]; isTaken {
				return nil, fault.Invalid("%q is given both as a file and as the directory of %q", dir, file.Path)
			}
		}
	}
	for _, name := range job.Executables {
		target, _ := place(name)
		at, isGiven := places[target]
		if !isGiven {
			return nil, fault.Invalid("%.100q is to be executable, and is none of the files that come with it: "+
				"add it to them, or run chmod +x", name)
		}
		planned[at].Executable = true
	}
	slices.SortFunc(planned, func(a, b sandbox.File) int { return strings.Compare(a.Path, b.Path) })
	return planned, nil
}

// placeFile is for a new box, which takes files only in its /tmp.
func (p *Planner) placeFile(name string) (string, error) {
	target, err := placeIn(rootfs.Home, name)
	if err == nil && (!rootfs.Beneath(target, rootfs.Home) || target == rootfs.Output || p.InVolume(target)) {
		return "", fault.Invalid("the file name %q is not that of a file of its own in /tmp: give one such as data/in.csv",
			name)
	}
	return target, err
}

func placeIn(dir, name string) (string, error) {
	const maxName, maxPart = 1024, 255
	if len(name) > maxName || strings.Count(name, "/") > harvest.MaxDepth ||
		slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxPart }) {
		return "", fault.Invalid("the file name %.60q is too long: the limits are %d bytes, %d in each part, and %d directories deep", name, maxName, maxPart, harvest.MaxDepth)
	}
	if name == "" || strings.Contains(name, "\x00") {
		return "", fault.Invalid("the file name %q is not that of a file of its own in /tmp: give one such as data/in.csv", name)
	}
	return from(dir, name), nil
}

// checkPaths is for what a job asks of the box's files.
func (p *Planner) checkPaths(job *Job) error {
	isBad := func(name string) bool { return len(name) >= unix.PathMax || strings.Contains(name, "\x00") }
	switch {
	case isBad(job.Workdir):
		return fault.Invalid("the workdir %.60q has a NUL byte, or is longer than a path can be", job.Workdir)
	case len(job.Fetch) > maxFiles:
		return fault.Invalid("%d files are too many to fetch: the limit is %d; put them in an archive", len(job.Fetch), maxFiles)
	case slices.Contains(job.Fetch, "") || slices.ContainsFunc(job.Fetch, isBad):
		return fault.Invalid("a path to fetch is empty, has a NUL byte, or is longer than a path can be")
	case job.Diff && !p.HasVolume(CopyOnWrite):
		return fault.Invalid("a diff or a patch is of a cow volume, and there is none: mount one, as in -v .:/work:cow")
	}
	return nil
}

// HasFile reports whether name is one of the files, or a directory of one.
func HasFile(files []sandbox.File, name string) bool {
	return slices.ContainsFunc(files, func(f sandbox.File) bool { return within(f.Path, name) })
}
