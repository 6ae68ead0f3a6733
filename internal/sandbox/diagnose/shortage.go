package diagnose

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
)

// shortage explains the errors that mean that something has run out.
func (h host) shortage(step string, errno syscall.Errno) []string {
	switch errno {
	case unix.ETOOMANYREFS:
		return []string{"the jail's user has too many descriptors in flight on Unix sockets, in other jails or processes: end the one " +
			"that keeps them there, or raise `ulimit -Hn` (now " + hardLimit(unix.RLIMIT_NOFILE) + ") above their number"}
	case unix.EMFILE:
		return []string{"this process may have only " + hardLimit(unix.RLIMIT_NOFILE) +
			" open files: raise that with `ulimit -n 4096` " +
			"(LimitNOFILE= in a systemd unit, --ulimit nofile= in Docker), or run fewer jails at once"}
	case unix.ENFILE:
		return []string{"the machine is out of open files: raise fs.file-max, which is " + h.sysctl("fs.file-max") +
			"; or this user is out of pipe buffers, unless fs.pipe-user-pages-hard is 0 (it is " +
			h.sysctl("fs.pipe-user-pages-hard") + ")"}
	case unix.ENOMEM:
		return []string{"the machine, or the cgroup that gojail runs in, is out of memory: free some, or run fewer jails at once"}
	case unix.EAGAIN:
		if step == sandbox.StepCreateCgroup {
			return []string{"a cgroup above this one allows no more beneath it: raise its cgroup.max.descendants or cgroup.max.depth"}
		}
		return []string{"no more processes can be started: raise `ulimit -u` (now " + hardLimit(unix.RLIMIT_NPROC) +
			" at most) or the pids.max " +
			"of the cgroup that gojail runs in (TasksMax= in a systemd unit, --pids-limit in Docker), or run fewer jails at once"}
	case unix.ENOSPC, unix.EDQUOT:
		return h.noSpace(step)
	}
	return nil
}

func hardLimit(resource int) string {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil || limit.Max == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return strconv.FormatUint(limit.Max, 10)
}

// noSpace tells apart the many things that the kernel reports as ENOSPC.
func (h host) noSpace(step string) []string {
	switch {
	case step == sandbox.StepCreateUserNamespace:
		return h.namespaceQuota("user", "pid")
	case step == sandbox.StepCreateNamespaces:
		return h.namespaceQuota("mnt", "net", "ipc", "uts")
	case strings.HasSuffix(step, "cgroup namespace"):
		return h.namespaceQuota("cgroup")
	case step == sandbox.StepCreateCgroup:
		return []string{"the kernel has no room for another memory cgroup: run fewer jails at once"}
	case step == "write":
		return []string{"the files do not fit in the jail's /tmp: enlarge it with --tmpfs /tmp:size=256m"}
	case step == "open a terminal":
		return []string{"the machine is out of terminals: raise kernel.pty.max, which is " + h.sysctl("kernel.pty.max")}
	case step == "mount" || step == "open" || strings.HasSuffix(step, "the jail's root"):
		// A detached mount counts as a mount namespace.
		return append(h.namespaceQuota("mnt"),
			"or a mount does not fit: fs.mount-max is "+h.sysctl("fs.mount-max")+", and a :cow file must fit in memory")
	}
	return []string{"a disk is full, or this user's quota is: free some space"}
}

// namespaceQuota names the quotas that are zero, or else all that may have been used up.
func (h host) namespaceQuota(kinds ...string) (hints []string) {
	var values []string
	for _, kind := range kinds {
		name := "user.max_" + kind + "_namespaces"
		value := h.sysctl(name)
		values = append(values, name+" is "+value)
		if value == "0" {
			hints = append(hints, kind+" namespaces are switched off ("+name+" is 0): run "+setSysctl(name, "16384"))
		}
	}
	if hints != nil {
		return hints
	}
	return []string{"a quota of namespaces is used up (" + strings.Join(values, ", ") +
		"; in a container, the host's count too): " +
		"raise it with `sudo sysctl -w`, or run fewer jails at once"}
}
