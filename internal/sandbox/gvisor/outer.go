package gvisor

import (
	"encoding/binary"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/oci"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// What the outer box has beyond the plan. The guest's own /dev hides it from the program.
const (
	bundle    = "/dev/.gojail"
	runscPath = bundle + "/runsc"
	statePath = bundle + "/state"
	guestRoot = bundle + "/rootfs"
)

// allowance is the memory that a jail gets beyond its limit, for gVisor itself.
const allowance = 32 << 20

// outerLimits leaves time to the guest and the supervisor, which do not count the boot.
func outerLimits(limits sandbox.Limits) sandbox.Limits {
	// Only a backstop: gVisor takes several host threads for each of the program's.
	const ownThreads, threadsPerTask, kernelMax = 1024, 64, 1 << 22
	return sandbox.Limits{
		Memory: max(limits.Memory, limits.Memory+allowance), // which may overflow
		Pids:   min(ownThreads+threadsPerTask*limits.Pids, kernelMax-1),
		CPUs:   limits.CPUs,
	}
}

// outerFilter lets runsc build its own jails, in which it loads far narrower filters.
func outerFilter() (*seccomp.Filter, error) {
	return seccomp.New(seccomp.Options{Template: true, Allow: []string{"ptrace", "chroot", "setns"}})
}

func (b *Backend) outerPlan(plan *sandbox.Plan, limits sandbox.Limits) *sandbox.Plan {
	// Any user but root, whom runsc could map into a user namespace only with CAP_SETFCAP.
	const user = 65534
	root := plan.Root.ForNesting()
	root.Mounts = append(root.Mounts,
		rootfs.Mount{Kind: rootfs.File, Target: bundle + "/config.json", Source: string(oci.Guest(&plan.Root, guestRoot))},
		rootfs.Mount{Kind: rootfs.Bind, Target: guestRoot + oci.GuestInit, Source: b.init, IsFile: true, Private: true},
		rootfs.Mount{Kind: rootfs.Tmpfs, Target: statePath, Size: 1 << 20, Writable: true},
	)
	for _, dir := range [...]string{oci.GuestJail, oci.Empty, "/proc", "/dev", "/sys", "/tmp"} {
		root.Mounts = append(root.Mounts, rootfs.Mount{Kind: rootfs.Dir, Target: guestRoot + dir})
	}
	root.Mounts = slices.Concat(root.Mounts, b.runsc.mounts, b.libraries)
	namespaces.PreferRelatimeProc(&root) // older releases of runsc start with no other
	return &sandbox.Plan{
		Root: root, UID: user, GID: user, Limits: outerLimits(limits), Filter: b.filter, HoldsJails: true, Merged: true,
		Volumes:      plan.Volumes,
		CgroupParent: plan.CgroupParent, RequireCgroups: plan.RequireCgroups, Init: plan.Init,
	}
}

func (b *Backend) runscProgram(limits sandbox.Limits) *sandbox.Program {
	access := "exclusive" // lets gVisor cache what it has looked up
	if b.volumes {
		access = "shared"
	}
	return &sandbox.Program{
		Paths: []string{runscPath},
		Args: []string{
			"runsc", "--rootless", "--network=none", "--ignore-cgroups", "--overlay2=none", "--file-access-mounts=" + access,
			"--dcache=500", // each cached name holds descriptors, of which runsc may have few
			"--root=" + statePath, "run", "--bundle=" + bundle, sandbox.Hostname,
		},
		Dir: "/", Limits: limits,
	}
}

// librariesFor gives the host's libraries to an init that names a loader, as a program that
// embeds gojail and uses cgo does. They lie outside the program's root.
func librariesFor(init string) (mounts []rootfs.Mount, err error) {
	file, err := os.Open(init)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if dynamic, err := namesLoader(file); !dynamic {
		return nil, err
	}
	host, err := rootfs.Plan(rootfs.Options{})
	needed := []string{"/usr", "/lib", "/lib64", "/etc/ld.so.cache"}
	for _, m := range host.Mounts {
		if slices.Contains(needed, m.Target) {
			m.Target = guestRoot + m.Target
			mounts = append(mounts, m)
		}
	}
	return mounts, err
}

// namesLoader looks for PT_INTERP in a 64-bit ELF file. Package debug/elf would bring in
// the decompressors.
func namesLoader(file io.ReaderAt) (bool, error) {
	const tableAt, entrySizeAt, countAt, interp = 32, 54, 56, 3
	var header [64]byte
	if _, err := file.ReadAt(header[:], 0); err != nil || string(header[:5]) != "\x7fELF\x02" {
		return false, unix.ENOEXEC
	}
	order := binary.NativeEndian
	at := int64(order.Uint64(header[tableAt:]))
	for range order.Uint16(header[countAt:]) {
		var kind [4]byte
		if _, err := file.ReadAt(kind[:], at); err != nil {
			return false, unix.ENOEXEC
		}
		if order.Uint32(kind[:]) == interp {
			return true, nil
		}
		at += int64(order.Uint16(header[entrySizeAt:]))
	}
	return false, nil
}
