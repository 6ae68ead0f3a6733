package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/rootfs"
)

// planFiles checks the files that a job brings, and gives them their places in /tmp.
func (p *Planner) planFiles(files map[string][]byte) ([]sandbox.File, error) {
	if len(files) == 0 {
		return nil, nil
	}
	if len(files) > maxFiles {
		return nil, fault.Invalid("%d files are too many: the limit is %d; use a volume", len(files), maxFiles)
	}
	var planned []sandbox.File
	taken := make(map[string]bool, len(files))
	room, total := min(tmpfsSize(p.mounts, rootfs.Home), maxFileBytes), int64(0)
	for name, content := range files {
		target, err := p.placeFile(name)
		if err != nil {
			return nil, err
		} else if taken[target] {
			return nil, fault.Invalid("the file %q is given twice", target)
		}
		total += int64(len(content))
		if total > room {
			return nil, fault.Invalid("the files do not fit in the %d bytes of /tmp: raise --tmpfs /tmp:size=, or use a volume",
				room)
		}
		taken[target], planned = true, append(planned, sandbox.File{Path: target, Content: content})
	}
	for _, file := range planned {
		for dir := path.Dir(file.Path); dir != rootfs.Home; dir = path.Dir(dir) {
			if taken[dir] {
				return nil, fault.Invalid("%q is given both as a file and as the directory of %q", dir, file.Path)
			}
		}
	}
	slices.SortFunc(planned, func(a, b sandbox.File) int { return strings.Compare(a.Path, b.Path) })
	return planned, nil
}

func (p *Planner) placeFile(name string) (string, error) {
	const maxName, maxPart = 1024, 255
	if len(name) > maxName || strings.Count(name, "/") > harvest.MaxDepth ||
		slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxPart }) {
		return "", fault.Invalid("the file name %.60q is too long: the limits are %d bytes, %d in each part, and %d directories deep", name, maxName, maxPart, harvest.MaxDepth)
	}
	target := path.Join(rootfs.Home, name)
	if path.IsAbs(name) {
		target = path.Clean(name)
	}
	if !rootfs.Beneath(target, rootfs.Home) || !isJailPath(target) || target == rootfs.Output || p.InVolume(target) {
		return "", fault.Invalid("the file name %q is not that of a file of its own in /tmp: give one such as data/in.csv",
			name)
	}
	return target, nil
}

// HasFile reports whether name is one of the files, or a directory of one.
func HasFile(files []sandbox.File, name string) bool {
	return slices.ContainsFunc(files, func(f sandbox.File) bool { return within(f.Path, name) })
}
