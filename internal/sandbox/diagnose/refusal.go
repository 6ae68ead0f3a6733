package diagnose

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
)

// refusal explains the errors that mean that the kernel, or a policy on it, said no.
func (h host) refusal(step *sandbox.StepError, errno syscall.Errno) []string {
	denied := errno == unix.EPERM || errno == unix.EACCES
	creating := step.Step == sandbox.StepCreateUserNamespace || step.Step == sandbox.StepCreateNamespaces
	switch {
	case !h.exists("/proc/self/status"):
		return []string{"/proc is not mounted: run `sudo mount -t proc proc /proc`"}
	case step.Step == "open" && errno == unix.EACCES:
		return []string{"the jail cannot reach that path: check the modes of its directories"}
	case step.Step == "mount" && errno == unix.ENODEV, step.Step == "mount the root filesystem" && errno == unix.ENODEV:
		return []string{"the kernel has no overlay filesystem loaded: run `sudo modprobe overlay`"}
	case step.Step == "enter the jail's root" && errno == unix.EINVAL:
		return []string{"pivot_root does not work where / is the initial RAM disk: mount a tmpfs or a disk, and switch_root to it"}
	case step.Step == sandbox.StepLoadFilter && errno == unix.EINVAL:
		return []string{"the kernel must be built with CONFIG_SECCOMP_FILTER"}
	case creating && errno == unix.EINVAL:
		return []string{"the kernel must be built with CONFIG_USER_NS, PID_NS, NET_NS, IPC_NS and UTS_NS; an emulator such as qemu-user will not do"}
	case errno == unix.ENOSYS && h.filtered():
		return append(h.filter(), "if the filter allows them, "+newerKernel)
	case !denied:
		return nil
	case step.Step == "mount" && step.Object == "/proc":
		return slices.Concat(h.maskedProc(), h.securityProfile())
	case step.Step == sandbox.StepCreateUserNamespace:
		return slices.Concat(h.usernsSwitch(), h.ubuntuRestriction(), h.chroot(), h.filter(), h.securityProfile(),
			h.maskedProc())
	case step.Step == sandbox.StepMapUser && h.uid == 0:
		return []string{"root runs jails as user 65534, which needs that user mapped, and CAP_SETUID and CAP_SETGID: or run gojail as an ordinary user"}
	}
	return slices.Concat(h.ubuntuRestriction(), h.securityProfile(), h.filter())
}

func (h host) usernsSwitch() []string {
	const name = "kernel.unprivileged_userns_clone"
	if h.sysctl(name) != "0" {
		return nil
	}
	return []string{"only root may create user namespaces here (" + name + " is 0): run " + setSysctl(name, "1")}
}

// ubuntuRestriction lets a user namespace be created, and then denies every capability in it.
func (h host) ubuntuRestriction() []string {
	const name = "kernel.apparmor_restrict_unprivileged_userns"
	if h.sysctl(name) != "1" || h.uid == 0 && !h.inContainer() {
		return nil
	}
	const cause = "AppArmor restricts user namespaces (" + name + " is 1, as on Ubuntu 24.04): "
	if h.inContainer() {
		return []string{cause + "on the host, run " + setSysctl(name, "0")}
	}
	program, first := h.executable, ""
	// Both the shell and AppArmor would read other characters as syntax.
	if program == "" || strings.Trim(strings.ToLower(program), "abcdefghijklmnopqrstuvwxyz0123456789/._-+") != "" {
		program, first = "/usr/local/bin/gojail", "install this program as /usr/local/bin/gojail, then "
	}
	file := "/etc/apparmor.d/" + strings.ReplaceAll(program[1:], "/", ".")
	profile := "abi <abi/4.0>, profile " + path.Base(file) + " " + program + " flags=(unconfined) { userns, }"
	return []string{cause + first + "allow them to this program alone with `echo '" + profile + "' | sudo tee " + file +
		" && sudo apparmor_parser -r " + file + "`"}
}

func (h host) chroot() []string {
	if points := h.mountPoints(); len(points) == 0 || slices.Contains(points, "/") {
		return nil
	}
	return []string{"this process is in a chroot, where the kernel creates no user namespace: run gojail outside it, and pass the directory as --rootfs"}
}

func (h host) filter() []string {
	if !h.filtered() {
		return nil
	}
	const flag = "--security-opt seccomp=unconfined"
	return []string{"gojail itself runs under a seccomp filter, which must allow clone, clone3, unshare, pivot_root and the mount calls: " + h.spell(setting{
		docker: flag, podman: flag, kubernetes: "securityContext.seccompProfile.type: Unconfined",
		systemd: "remove RestrictNamespaces= and SystemCallFilter=",
	})}
}

func (h host) securityProfile() []string {
	label := h.read("/proc/self/attr/current")
	if profile, enforced := strings.CutSuffix(label, " (enforce)"); enforced {
		const flag = "--security-opt apparmor=unconfined"
		return []string{"gojail itself runs under the AppArmor profile " + profile + ", which must allow mounts: " +
			h.spell(setting{
				docker: flag, podman: flag, kubernetes: "securityContext.appArmorProfile.type: Unconfined",
				systemd: "remove AppArmorProfile=",
			})}
	}
	if strings.Contains(label, ":container_t:") && h.inContainer() {
		const flag = "--security-opt label=disable"
		return []string{"gojail itself runs as SELinux's container_t, which may not mount: " + h.spell(setting{
			docker: flag, podman: flag, kubernetes: "securityContext.seLinuxOptions.type: spc_t",
		})}
	}
	return nil
}

// maskedProc covers the kernel's rule that a new /proc may not show what the old one hides.
func (h host) maskedProc() []string {
	for _, point := range h.mountPoints() {
		if strings.HasPrefix(point, "/proc/") && point != "/proc/sys/fs/binfmt_misc" &&
			point != "/proc/fs/nfsd" { // kept empty for mounts
			return []string{"parts of /proc are masked (" + point + "), so the kernel will not mount the jail's own: " +
				h.spell(setting{
					docker: "--security-opt systempaths=unconfined", podman: "--security-opt unmask=ALL",
					kubernetes: "securityContext.procMount: Unmasked, with hostUsers: false",
					systemd:    "remove ProtectKernelTunables=, ProtectKernelLogs= and ProtectHostname=",
				})}
		}
	}
	return nil
}
