//go:build !lean

package microvm

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/rootfs"
)

// exportDir is where the outer box has what QEMU serves.
const exportDir = "/guest"

// exports are the host's files in a plan. The outer box's mounts decide what a guest can read and write of
// them, so one that has been taken over gets no more than its program had.
type exports struct {
	root               rootfs.Layout  // with its sources as the guest finds them
	mounts             []rootfs.Mount // for the outer box
	hasVolumes, writes bool
}

func (b *backend) export(root *rootfs.Layout) *exports {
	e := &exports{root: rootfs.Layout{Mounts: slices.Clone(root.Mounts)}}
	if root.Tree != "" {
		e.root.Tree = e.add(wire.SystemExport, root, nil, rootfs.Mount{Source: root.Tree, Private: true})
	}
	for i := range root.Mounts {
		m := &root.Mounts[i]
		if m.Kind != rootfs.Bind && m.Kind != rootfs.Overlay || !m.Private && rootfs.Beneath(m.Source, "/sys") { // the guest has its own
			continue
		}
		export, writes := wire.SystemExport, m.Writable && m.Kind == rootfs.Bind
		if writes || m.Private && slices.ContainsFunc(b.Volumes, func(v rootfs.Mount) bool { return v.Source == m.Source }) {
			export, e.hasVolumes, e.writes = wire.VolumesExport, true, e.writes || writes
		}
		e.root.Mounts[i].Source = e.add(export, root, m, rootfs.Mount{
			Target: m.Target, Source: m.Source, IsFile: m.IsFile, Private: m.Private, Writable: writes,
		})
	}
	return e
}

// add also hides what the plan mounts something over. original is nil for the tree.
func (e *exports) add(export string, root *rootfs.Layout, original *rootfs.Mount, m rootfs.Mount) (inGuest string) {
	inGuest, base := export+"/"+strconv.Itoa(len(e.mounts)), m.Target
	m.Kind, m.Target = rootfs.Bind, exportDir+inGuest
	e.mounts = append(e.mounts, m)
	for _, inner := range root.Mounts {
		if inner.Kind == rootfs.Dir || root.Parent(inner.Target) != original {
			continue
		}
		rest := inner.Target[len(base):]
		resolved, _ := filepath.EvalSymlinks(m.Source + rest)
		top, _ := filepath.EvalSymlinks(m.Source)
		switch info, err := os.Lstat(resolved); {
		case err != nil || resolved != top+rest:
		case info.IsDir():
			e.mounts = append(e.mounts, rootfs.Mount{Kind: rootfs.Tmpfs, Target: m.Target + rest, Size: 4096})
		default:
			e.mounts = append(e.mounts, rootfs.Mount{Kind: rootfs.Mask, Target: m.Target + rest})
		}
	}
	return inGuest
}
