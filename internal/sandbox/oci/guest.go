package oci

import (
	"slices"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/rootfs"
)

// The places in a guest's root directory, which the caller provides.
const (
	GuestInit = "/" + pid1.Name
	GuestJail = "/jail" // the layout appears here
	Empty     = "/empty"
)

// Guest returns the config for a runsc whose own root is the layout, already built. The
// container has the directory root, and runs init, which confines the program to GuestJail.
func Guest(layout *rootfs.Layout, root string) []byte {
	mounts := []object{
		bind("/", GuestJail, "ro"),
		bind(root+Empty, GuestJail+"/proc", "ro"), // the file server is not to serve the host kernel's
		// Each runsc knows one of the two, and skips the other. Read-only, the newer
		// would refuse writes to /dev/null, so init takes the directory instead.
		mount("devtmpfs", "devtmpfs", GuestJail+"/dev", "rw"),
		mount("dev", "dev", GuestJail+"/dev", "rw"),
	}
	var separate []string // the read-only rest comes with the root, unless one of these covers it
	for _, m := range layout.Mounts {
		covered := rootfs.Beneath(m.Target, "/dev") ||
			slices.ContainsFunc(separate, func(dir string) bool { return rootfs.Beneath(m.Target, dir) })
		switch {
		case m.Kind == rootfs.Devpts:
			mounts = append(mounts, mount("devpts", "devpts", GuestJail+m.Target))
		case m.Kind == rootfs.Tmpfs, m.Kind == rootfs.Overlay, m.Kind == rootfs.Bind && (covered || m.Writable):
			mounts = append(mounts, bind(m.Target, GuestJail+m.Target, access(m.Writable)))
			separate = append(separate, m.Target)
		}
	}
	// These are gVisor's, not the host's. Without CAP_SETFCAP, init could not map user 0 for the program.
	inits := capabilities("CAP_CHOWN", "CAP_KILL", "CAP_SETFCAP", "CAP_SETUID", "CAP_SYS_ADMIN")
	return config(object{
		// Read-only already. runsc would fail to remount it, as its flags are locked.
		"root":   object{"path": root},
		"mounts": mounts,
		"process": object{
			"args": []string{pid1.Name}, "env": []string{"PATH=/"}, "cwd": "/",
			"user":            object{"uid": 0, "gid": 0},
			"capabilities":    inits,
			"noNewPrivileges": true,
		},
		"linux": object{"namespaces": namespaces("pid", "network", "ipc", "uts", "mount")},
	}, sandbox.Hostname)
}
