// Package rootfs describes what a jail sees, as an ordered list of mounts.
// Programs that embed gojail use package jail; this one follows its needs.
package rootfs

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Fixed places in every jail.
const (
	Home   = "/tmp"     // writable; also the working directory
	Output = "/tmp/out" // what the program leaves here is returned
	Shared = "/dev/shm"
)

// A Kind says what a Mount puts at its target.
type Kind string

// The kinds of Mount. The last three are not mounts to the kernel, but entries made in a
// tmpfs of the jail's own.
const (
	Bind    Kind = "bind"    // Source is a host file or directory
	Overlay Kind = "overlay" // the same, with writes kept in a tmpfs of Size bytes
	Device  Kind = "device"  // Source is a host device
	Mask    Kind = "mask"    // hides a file, if the kernel has it; behind the jail's own file Source, if that is set
	Tmpfs   Kind = "tmpfs"
	Proc    Kind = "proc"
	Devpts  Kind = "devpts"
	Dir     Kind = "dir"
	File    Kind = "file" // Source is the content; a script is executable
	Link    Kind = "link" // Source is where it points
)

// A Mount is one thing that the jail sees. All are nosuid, and all but devices are nodev.
type Mount struct {
	Kind     Kind
	Target   string
	Source   string
	Size     int64
	Mode     int  // the permission bits of an Overlay's source
	Writable bool // mounts beneath the source stay read-only
	NoExec   bool // for a Tmpfs
	IsFile   bool // the source of a Bind or Overlay is no directory

	// Private sources are the caller's, and the jail's user may have no right to them. Their
	// paths have no link when planned, and none is followed later: a jail may have planted it.
	Private bool
}

// A Layout is a jail's whole filesystem.
type Layout struct {
	Tree   string  // a host directory that lies under everything else; none if empty
	Mounts []Mount // each after those that it lies beneath
}

// Options are the choices that shape a Layout.
type Options struct {
	Tree      string // replaces the host's system directories
	UID, GID  int
	Hostname  string
	CPUs      int     // how many the jail is told that it has
	Memory    int64   // the limit that it is told of, in bytes; 0 for none
	Bandwidth float64 // the same for CPU, in processors
	Extra     []Mount // what the command needs, where the user has mounted nothing
	User      []Mount // volumes and tmpfs mounts, which replace what they cover

	// List may have the names in a directory at hand, each followed by a slash. If it is nil, they are read.
	List func(dir string) string

	host string // a made-up host's root, in tests
}

// Plan decides the layout. It reads the host's directories and changes nothing.
func Plan(o Options) (Layout, error) {
	var mounts []Mount
	if o.Tree == "" {
		mounts = hostMounts(o)
	}
	mounts = appendMadeUp(mounts, o)
	mounts = append(mounts, kernelMounts()...)
	mounts = append(mounts, o.Extra...)

	defaults := Layout{Tree: o.Tree, Mounts: mounts}
	user := slices.Clone(o.User)
	for i := range user {
		target, err := defaults.followLinks(user[i].Target)
		if err != nil {
			return Layout{}, err
		}
		user[i].Target = target
		if err := checkTarget(user[i], user[:i]); err != nil {
			return Layout{}, err
		}
	}
	mounts = slices.DeleteFunc(mounts, func(m Mount) bool {
		return slices.ContainsFunc(user, func(u Mount) bool {
			return m.Target == u.Target || u.Kind != Tmpfs && Beneath(m.Target, u.Target)
		})
	})
	layout := Layout{Tree: o.Tree, Mounts: append(mounts, user...)}
	layout.sort()
	if layout.hasOwnSizes() {
		layout.Mounts = append(layout.Mounts, Mount{Kind: Mask, Target: "/proc/meminfo", Source: memoryInfo})
	}
	for _, m := range user {
		if err := layout.checkMountPoint(m); err != nil {
			return Layout{}, err
		}
	}
	return layout, nil
}

func (l *Layout) sort() {
	depth := func(m *Mount) int {
		if m.Kind == Mask && m.Source != "" {
			return strings.Count(m.Source, "/")
		}
		return strings.Count(m.Target, "/")
	}
	// Mounts are large and depths few, so this is far quicker than comparing them.
	depths, sorted := make([]int, len(l.Mounts)), make([]Mount, 0, len(l.Mounts)+1)
	for i := range l.Mounts {
		depths[i] = depth(&l.Mounts[i])
	}
	for next := 0; len(sorted) < len(l.Mounts); next++ {
		for i := range l.Mounts {
			if depths[i] == next {
				sorted = append(sorted, l.Mounts[i])
			}
		}
	}
	l.Mounts = sorted
}

// Beneath reports whether the clean, absolute path name lies inside dir.
func Beneath(name, dir string) bool {
	return len(name) > len(dir) && (name[len(dir)] == '/' && name[:len(dir)] == dir || dir == "/")
}

// Parent returns the innermost mount that target lies beneath, or nil if that is the root.
func (l *Layout) Parent(target string) *Mount {
	for i := len(l.Mounts) - 1; i >= 0; i-- {
		if m := &l.Mounts[i]; Beneath(target, m.Target) && m.Kind != Dir {
			return m
		}
	}
	return nil
}

// HostPath returns the host file that the jail sees at a clean, absolute path, or "" if
// the host has no part in that path.
func (l *Layout) HostPath(name string) string {
	name, err := l.followLinks(name)
	if err != nil {
		return ""
	}
	m := l.Parent(name + "/.")
	switch {
	case m == nil && l.Tree != "":
		return path.Join(l.Tree, name)
	case m == nil || m.Kind != Bind && m.Kind != Overlay && m.Kind != Device:
		return ""
	}
	return m.Source + name[len(m.Target):]
}

// Has reports whether the jail will find anything at a clean, absolute path.
func (l *Layout) Has(name string) bool {
	if host := l.HostPath(name); host != "" && exists(host) {
		return true
	}
	return name == "/" || Beneath(name, "/proc") || slices.ContainsFunc(l.Mounts, func(m Mount) bool {
		return m.Target == name || Beneath(m.Target, name) || m.Kind == Link && Beneath(name, "/dev/fd")
	})
}

func checkTarget(m Mount, earlier []Mount) error {
	switch t := m.Target; {
	case t == "/":
		return fmt.Errorf("cannot mount over /: use --rootfs to replace the root")
	case t == "/proc" || t == "/dev" || t == "/dev/pts" || Beneath(t, "/proc") || Beneath(t, "/dev/pts"):
		return fmt.Errorf("cannot mount at %s, which is the jail's own: choose another path", t)
	case t == Home && m.Kind != Tmpfs:
		return fmt.Errorf("cannot mount a volume over %s, the jail's home: mount it at /work and add -w /work", t)
	case slices.ContainsFunc(earlier, func(e Mount) bool { return e.Target == t }):
		return fmt.Errorf("%s is mounted twice: give each mount a path of its own", t)
	}
	return nil
}

// Sources lists the host directories and files that are needed as detached mounts, in order.
func (l *Layout) Sources() []Mount {
	var sources []Mount
	if l.Tree != "" {
		sources = append(sources, Mount{Kind: Overlay, Target: "/", Source: l.Tree, Private: true})
	}
	for _, m := range l.Mounts {
		if m.Private {
			sources = append(sources, m)
		}
	}
	return sources
}

// Scratch lists the mounts whose content lives in memory, in order.
func (l *Layout) Scratch() []Mount {
	var scratch []Mount
	for _, m := range l.Mounts {
		if m.Kind == Tmpfs || m.Kind == Overlay {
			scratch = append(scratch, m)
		}
	}
	return scratch
}

// CloneFlags are the flags with which open_tree makes a detached mount of a source's descriptor.
func (m Mount) CloneFlags() int {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH
	if m.Kind == Overlay { // an overlay cannot show the mounts beneath a layer
		return flags
	}
	return flags | unix.AT_RECURSIVE
}

// ForNesting returns the layout of a jail in which others will be nested. The kernel mounts
// a new proc only where an old one is wholly visible, and ID maps are written through it.
func (l *Layout) ForNesting() Layout {
	outer := Layout{Tree: l.Tree,
		Mounts: slices.DeleteFunc(slices.Clone(l.Mounts), func(m Mount) bool { return m.Kind == Mask && Beneath(m.Target, "/proc") })}
	for i, m := range outer.Mounts {
		outer.Mounts[i].Writable = m.Writable || m.Kind == Proc
	}
	return outer
}
