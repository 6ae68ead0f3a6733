package namespaces

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// PreferRelatimeProc is for a jail whose program mounts a proc of its own with the default flags, which
// the kernel allows only if the jail's has them. That takes after the host's, unless root says otherwise.
func PreferRelatimeProc(layout *rootfs.Layout) {
	if !HostUser().Foreign || sysfile.AtimeFlags("/proc") == unix.MS_RELATIME {
		return
	}
	i := slices.IndexFunc(layout.Mounts, func(m rootfs.Mount) bool { return m.Kind == rootfs.Proc })
	proc := layout.Mounts[i]
	proc.Source, proc.Private = "/proc", true
	trial, err := cloneSource(proc)
	if err == nil {
		err = setRelatime(trial)
		sysfile.Close(trial)
	}
	if err == nil { // not so for root in a container
		layout.Mounts[i] = proc
	}
}

func setRelatime(mount int) error {
	const all = unix.MOUNT_ATTR__ATIME | unix.MOUNT_ATTR_NODIRATIME
	attributes := unix.MountAttr{Attr_clr: all, Attr_set: unix.MOUNT_ATTR_RELATIME}
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &attributes)
}
