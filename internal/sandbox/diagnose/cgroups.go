package diagnose

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

func (h host) cgroupRemedies() []string {
	uid, own := strconv.Itoa(h.uid), h.ownCgroup()
	manager := "/user.slice/user-" + uid + ".slice/user@" + uid + ".service"
	unified := h.exists(cgroupRoot + "/cgroup.controllers")
	readOnly := unix.Access(h.root+cgroupRoot+"/cgroup.procs", unix.W_OK) == unix.EROFS
	switch {
	case h.inContainer(), h.exists(cgroupRoot+"/cgroup.type") &&
		!h.exists("/run/systemd/system"): // the machine's root has no type
		const alone = ", with gojail as its only process or with the others moved to a child cgroup"
		return []string{"the container needs a writable " + cgroupRoot + alone + ": " + h.spell(setting{
			docker: "--privileged --cgroupns=private", podman: "--security-opt unmask=ALL --cgroupns=private",
			kubernetes: "securityContext.privileged: true", systemd: "set Delegate=yes",
		}), "or do without: the container's own limits still bound all its jails together"}
	case !unified && h.exists(cgroupRoot+"/memory") && h.uid != 0:
		return []string{
			"this host has cgroup v1, which systemd does not delegate to users: boot with systemd.unified_cgroup_hierarchy=1",
			"or run `for c in memory pids cpu cpuacct; do sudo install -d -o " + uid + " " + cgroupRoot +
				"/$c/jails; done` and pass --cgroup-parent /jails",
		}
	case !unified && h.exists(cgroupRoot+"/memory"):
		return []string{"mount the memory, pids, cpu and cpuacct controllers, writable, under " + cgroupRoot}
	case !unified:
		return []string{"no cgroups are mounted: run `sudo mount -t cgroup2 cgroup2 " + cgroupRoot + "`"}
	case h.lacks("") != "":
		return []string{"the kernel offers no " + h.lacks("") +
			" controller: on its command line, remove cgroup_disable= or add cgroup_enable=memory"}
	case readOnly:
		return []string{cgroupRoot +
			" is read-only: remount it writable, or remove ProtectControlGroups= from the systemd unit"}
	case h.exists(cgroupRoot+manager) && h.lacks(manager) != "" && strings.HasPrefix(own, "/user.slice/"):
		return []string{"systemd does not give users the " + h.lacks(manager) +
			" controller: run `sudo mkdir -p /etc/systemd/system/user@.service.d && " +
			`printf '[Service]\nDelegate=cpu memory pids\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf && ` +
			"sudo systemctl daemon-reload`, then log out and in"}
	case h.uid == 0 && h.exists("/run/systemd/system"):
		return []string{"gojail asks systemd for the controllers through busctl and the system bus: install and start dbus"}
	case h.service() != "":
		return []string{"give the unit " + h.service() +
			" its own cgroups with Delegate=yes; if gojail is not its only process, " +
			"add DelegateSubgroup=main (systemd 254 or later)"}
	case strings.HasPrefix(own, "/user.slice/user-"+uid+".slice/session-"):
		return []string{"a login session gets its cgroups from the user's own systemd, through busctl: install dbus-user-session and " +
			"libpam-systemd, log in again, and check that `busctl --user status` works"}
	case strings.HasPrefix(own, "/user.slice/"):
		return []string{"this is another user's session, as after su or sudo -u: log in as this user, through ssh or `machinectl shell`"}
	case h.exists("/run/systemd/system"):
		return []string{"start gojail in a delegated unit: `sudo systemd-run --uid=" + uid +
			" -p Delegate=yes --pipe gojail ...`"}
	}
	const dir = cgroupRoot + "/jails"
	return []string{"give this user a cgroup, and move this shell beneath it: `echo +memory +pids +cpu | sudo tee " +
		cgroupRoot + "/cgroup.subtree_control && " +
		"sudo mkdir -p " + dir + "/shell && sudo chown -R " + uid + " " + dir + " && echo $$ | sudo tee " + dir +
		"/shell/cgroup.procs`"}
}

// lacks names the controllers that a v2 cgroup has not been given.
func (h host) lacks(cgroup string) string {
	given := strings.Fields(h.read(cgroupRoot + cgroup + "/cgroup.controllers"))
	return strings.Join(slices.DeleteFunc([]string{"memory", "pids", "cpu"},
		func(name string) bool { return slices.Contains(given, name) }), " or ")
}
