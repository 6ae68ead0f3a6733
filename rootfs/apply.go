package rootfs

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/script"
)

// staging is where the new root is put together. Every host has it, and no source lies in it.
const staging = "/proc"

// Sources lists the host directories and files that Apply needs as detached mounts, in order.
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

// Scratch lists the mounts whose content lives in memory, in the order in which Apply and
// Renew return their descriptors. In that of an Overlay, "upper" has what the jail wrote.
func (l *Layout) Scratch() []Mount {
	return slices.DeleteFunc(slices.Clone(l.Mounts), func(m Mount) bool { return m.Kind != Tmpfs && m.Kind != Overlay })
}

// CloneFlags are the flags with which open_tree makes a detached mount of a source's descriptor.
func (m Mount) CloneFlags() int {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH
	if m.Kind == Overlay { // an overlay cannot show the mounts beneath a layer
		return flags
	}
	return flags | unix.AT_RECURSIVE
}

// Apply writes the calls that build the layout and make it the root. sources holds a
// descriptor for each of Sources; if it is empty, init opens them with its own rights.
// configure writes what happens in the new root before it is made read-only.
func (l *Layout) Apply(s *script.Script, sources []script.FD, configure func()) (scratch []script.FD) {
	b := builder{Script: s, layout: l, sources: sources}
	if len(sources) == 0 {
		for _, m := range l.Sources() {
			b.openSource(m.Source, m)
		}
	}
	s.Step("make the jail's root", "")
	b.root = b.newFilesystem("tmpfs", "mode", "755")
	b.move(b.root, unix.AT_FDCWD, staging)
	s.Call(unix.SYS_FCHDIR, b.root)
	if l.Tree != "" {
		b.layOverTree()
	} else {
		b.createEntries(nil)
	}
	for i := range l.Mounts {
		b.mount(&l.Mounts[i])
	}
	configure()
	b.seal()
	s.Step("enter the jail's root", "")
	s.Call(unix.SYS_PIVOT_ROOT, ".", ".")
	s.Call(unix.SYS_UMOUNT2, ".", unix.MNT_DETACH) // the host's root, which pivot_root left on top
	s.Call(unix.SYS_CHDIR, "/")
	return b.scratch
}

// ForNesting returns the layout of a jail in which others will be nested. The kernel mounts
// a new proc only where an old one is wholly visible, and ID maps are written through it.
func (l *Layout) ForNesting() Layout {
	outer := Layout{Tree: l.Tree, Mounts: slices.DeleteFunc(slices.Clone(l.Mounts), func(m Mount) bool { return m.Kind == Mask })}
	for i, m := range outer.Mounts {
		outer.Mounts[i].Writable = m.Writable || m.Kind == Proc
	}
	return outer
}

// Renew writes the calls for a jail nested in one that has this layout already: all that
// holds state is replaced, and what lay beneath it is put back. aside has the mounts that the
// outer jail keeps elsewhere, by their targets.
func (l *Layout) Renew(s *script.Script, aside map[string]string, configure func()) (scratch []script.FD) {
	b := builder{Script: s, layout: l}
	var renewed []*Mount
	for i := range l.Mounts {
		m := &l.Mounts[i]
		missing := aside[m.Target] != "" || slices.Contains(renewed, l.parent(m.Target))
		if m.Kind == Tmpfs || m.Kind == Proc || m.Kind == Devpts || missing {
			renewed = append(renewed, m)
		}
		if missing && m.Private {
			b.openSource(cmp.Or(aside[m.Target], m.Target), *m)
		}
	}
	s.Step("enter the jail's root", "")
	b.root = s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/", unix.O_PATH)
	s.Call(unix.SYS_FCHDIR, b.root)
	for _, m := range l.Mounts {
		if m.Kind == Device {
			b.unseal(b.root, m.Target[1:], unix.MOUNT_ATTR_NODEV)
		}
	}
	for _, m := range renewed {
		b.mount(m)
	}
	configure()
	b.seal()
	return b.scratch
}
