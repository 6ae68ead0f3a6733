package diagnose

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// A host is what a diagnosis is made from.
type host struct {
	root       string // put before every path that is read
	uid        int
	executable string
	calls      []systemCall // that the kernel must have
	kubernetes bool
}

func thisHost() host {
	executable, _ := os.Executable()
	return host{
		uid: os.Geteuid(), executable: executable, calls: newestCalls,
		kubernetes: os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}
}

// read returns "" for a file that cannot be read.
func (h host) read(name string) string {
	content, _ := os.ReadFile(h.root + name)
	return strings.Trim(string(content), " \n\x00")
}

func (h host) exists(name string) bool { return unix.Access(h.root+name, unix.F_OK) == nil }

func (h host) sysctl(name string) string {
	return h.read("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
}

func setSysctl(name, value string) string {
	return "`sudo sysctl -w " + name + "=" + value + "`, and keep that in a file in /etc/sysctl.d"
}

func (h host) filtered() bool { return sysfile.Number(h.read("/proc/self/status"), "Seccomp:") != 0 }

// mountPoints lists the mounts that this process sees.
func (h host) mountPoints() (points []string) {
	for line := range strings.Lines(h.read("/proc/self/mountinfo")) {
		if fields := strings.Fields(line); len(fields) > 4 {
			points = append(points, fields[4])
		}
	}
	return points
}

// ownCgroup is this process's path in the v2 hierarchy.
func (h host) ownCgroup() string {
	_, own, _ := strings.Cut("\n"+h.read("/proc/self/cgroup"), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	return own
}

// A setting is one change, as each thing that may have started this process spells it.
type setting struct{ docker, podman, kubernetes, systemd string }

// spell picks the spelling for this process's surroundings, or Docker's if nothing tells.
func (h host) spell(s setting) string {
	switch {
	case h.kubernetes:
		return "in the pod's spec, set " + s.kubernetes
	case h.exists("/run/.containerenv"):
		return "start the container with `podman run " + s.podman + "`"
	case h.inContainer():
		return "start the container with `docker run " + s.docker + "`"
	case h.service() != "":
		return "in the unit " + h.service() + ", " + s.systemd
	}
	return "in Docker, use `" + s.docker + "`; in a systemd unit, " + s.systemd
}

// inContainer does not go by /.dockerenv alone, which a virtual machine made from an image has too.
func (h host) inContainer() bool {
	const initial = "pid:[4026531836]" // the kernel's PROC_PID_INIT_INO
	namespace, _ := os.Readlink(h.root + "/proc/self/ns/pid")
	return h.kubernetes || h.exists("/run/.containerenv") || h.exists("/.dockerenv") && namespace != initial
}

// service names the systemd service that this process belongs to, if any.
func (h host) service() string {
	for _, unit := range slices.Backward(strings.Split(h.ownCgroup(), "/")) {
		if strings.HasSuffix(unit, ".service") && !strings.HasPrefix(unit, "user@") {
			return unit
		}
	}
	return ""
}
