package plan

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan/defaults"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// planMounts checks the Spec's tmpfs mounts and volumes, and adds the default ones.
func (p *Planner) planMounts() error {
	spec := &p.Spec
	if n := len(spec.Tmpfs) - 1 + len(spec.Volumes); n > maxMounts { // /tmp is not counted
		return fault.Invalid("%d volumes and tmpfs mounts are too many: the limit is %d; mount a directory that holds them",
			n, maxMounts)
	}
	var mounts []rootfs.Mount
	for _, tmpfs := range spec.Tmpfs {
		if !isJailPath(tmpfs.Path) || tmpfs.Size < 0 {
			return fault.Invalid("--tmpfs %q needs an absolute path and a positive size, as in /scratch:size=16m", tmpfs.Path)
		}
		m := tmpfsMount(path.Clean(tmpfs.Path), tmpfs.Size)
		m.NoExec = tmpfs.NoExec
		mounts = append(mounts, m)
	}
	for _, volume := range spec.Volumes {
		m, err := volumeMount(volume, homeSize(mounts))
		if err != nil {
			return err
		}
		if m.Target == rootfs.Output && spec.OutputDir != "" {
			return fault.Invalid("--output has nothing to copy when a volume is mounted at %s: use one of the two",
				rootfs.Output)
		}
		guards, err := guardStores(m)
		if err != nil {
			return err
		}
		mounts = append(append(mounts, m), guards...)
	}
	if !slices.ContainsFunc(mounts, func(m rootfs.Mount) bool { return m.Target == rootfs.Shared }) {
		mounts = append(mounts, tmpfsMount(rootfs.Shared, 0))
	}
	p.mounts = mounts
	return nil
}

// Volumes lists the mounts that show the caller's files.
func (p *Planner) Volumes() (volumes []rootfs.Mount) {
	for _, m := range p.mounts {
		if m.Private {
			volumes = append(volumes, m)
		}
	}
	return volumes
}

// HasVolume reports whether there is one of that mode.
func (p *Planner) HasVolume(mode string) bool {
	return slices.ContainsFunc(p.Volumes(), func(m rootfs.Mount) bool { return ModeOf(m) == mode })
}

// InVolume reports whether a clean path in the jail is a volume or lies in one.
func (p *Planner) InVolume(name string) bool {
	return slices.ContainsFunc(p.Volumes(), func(m rootfs.Mount) bool { return within(name, m.Target) })
}

func within(name, dir string) bool { return name == dir || rootfs.Beneath(name, dir) }

// JailPath makes a name absolute, as a program in the Spec's working directory would.
func (p *Planner) JailPath(name string) string { return from(p.Spec.Dir, name) }

// JailPath makes a name absolute, as the program would.
func (plan *Plan) JailPath(name string) string { return from(plan.Program.Dir, name) }

func from(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// reachVolumes lets the supervisor read and write a box's volumes.
func (p *Planner) reachVolumes(box *sandbox.Plan) {
	for _, m := range box.Root.Mounts {
		isOwn := slices.ContainsFunc(p.mounts, func(own rootfs.Mount) bool { return own.Source == m.Source })
		if m.Private && isOwn || m.Kind == rootfs.Overlay { // a fork copies what is in each
			box.Volumes = append(box.Volumes, m.Target)
		}
	}
}

func isJailPath(name string) bool { return path.IsAbs(name) && !strings.Contains(name, "\x00") }

func tmpfsMount(target string, size int64) rootfs.Mount {
	return rootfs.Mount{Kind: rootfs.Tmpfs, Target: target, Size: cmp.Or(size, defaults.TmpfsSize), Writable: true}
}

func homeSize(mounts []rootfs.Mount) int64 {
	for _, m := range mounts {
		if m.Kind == rootfs.Tmpfs && m.Target == rootfs.Home {
			return m.Size
		}
	}
	return 0
}

func privateBind(source, target string, info fs.FileInfo) rootfs.Mount {
	return rootfs.Mount{Kind: rootfs.Bind, Source: source, Target: target, IsFile: !info.IsDir(), Private: true}
}

func volumeMount(volume Volume, scratchSize int64) (rootfs.Mount, error) {
	source, info, err := HostPath("volume", volume.Host)
	if err != nil {
		return rootfs.Mount{}, err
	}
	if volume.Jail == "" {
		volume.Jail, _ = filepath.Abs(volume.Host) // HostPath has shown that it works
	}
	m := privateBind(source, path.Clean(volume.Jail), info)
	switch {
	case !isJailPath(volume.Jail):
		return m, fault.Invalid("volume %s: the path in the jail, %q, must be absolute, as in /work",
			volume.Host, volume.Jail)
	case m.IsFile && !info.Mode().IsRegular():
		return m, fault.Invalid("volume %s is a socket, FIFO or device, which would lead out of the jail: mount only files and directories", volume.Host)
	}
	switch volume.Mode {
	case "", ReadOnly:
	case ReadWrite:
		var host unix.Statfs_t
		m.Writable = true
		err := unix.Statfs(source, &host)
		if err == nil && host.Flags&unix.ST_RDONLY != 0 {
			return m, fault.Invalid("volume %s is on a read-only filesystem, so it cannot be rw: use ro or cow", volume.Host)
		}
	case CopyOnWrite:
		m.Kind, m.Writable, m.Size, m.Mode = rootfs.Overlay, true, scratchSize, int(info.Mode().Perm())
		if m.IsFile && info.Size() >= scratchSize {
			return m, fault.Invalid("volume %s is copied to make it cow, and does not fit in %s: raise --tmpfs /tmp:size=",
				volume.Host, units.FormatSize(scratchSize))
		}
		return m, refuseSubmounts("the cow volume", source)
	default:
		return m, fault.Invalid("volume %s has the mode %q: use ro, rw or cow", volume.Host, volume.Mode)
	}
	return m, nil
}

// refuseSubmounts is for a layer of an overlay, which would show what those mounts cover.
func refuseSubmounts(what, dir string) error {
	var beneath string
	err := eachHostMount(func(point, _ string) {
		if beneath == "" && rootfs.Beneath(point, dir) {
			beneath = point
		}
	})
	if err == nil && beneath != "" {
		return fault.Invalid("%s %s has a mount beneath it, at %s: unmount that, or choose a directory without one",
			what, dir, beneath)
	}
	return err
}

func eachHostMount(visit func(point, line string)) error {
	const mountPoint = 4
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return &fault.SetupError{Step: "list the host's mounts", Err: err}
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > mountPoint {
			visit(unescape.Replace(fields[mountPoint]), line)
		}
	}
	return nil
}

// HostPath returns the real, absolute path of something that must exist.
func HostPath(what, name string) (string, fs.FileInfo, error) {
	if name == "" {
		return "", nil, fault.Invalid("a %s needs a path on the host", what)
	}
	// Links first: Abs would cancel ".." against a link's name.
	resolved, err := filepath.EvalSymlinks(name)
	if err == nil && !filepath.IsAbs(resolved) {
		var dir string
		dir, err = os.Getwd()
		if err == nil {
			resolved, err = filepath.EvalSymlinks(dir + "/" + resolved)
		}
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return "", nil, fault.Invalid("%s %s: %w; give a path that exists on the host", what, name, err)
	}
	return resolved, info, nil
}

// ModeOf returns the mode of the volume that a mount is.
func ModeOf(m rootfs.Mount) string {
	switch {
	case m.Kind == rootfs.Overlay:
		return CopyOnWrite
	case m.Writable:
		return ReadWrite
	}
	return ReadOnly
}

// Holds reports whether the directory or file source is name or one of its ancestors, by
// any route: links, bind mounts and all.
func Holds(source, name string) bool {
	volume, err := os.Stat(source)
	if err != nil {
		return false
	}
	for dir := name; ; dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir && Holds(source, resolved) {
			return true
		}
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, volume) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}
