package bench

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/sandbox/cgroup"
)

// The peers get gojail's default limits.
const (
	memoryLimit = 256 << 20
	pidsLimit   = 64
	tmpfsSize   = "67108864"
)

func deniedCalls() []string { return []string{"ptrace", "mount", "bpf", "keyctl", "unshare", "setns"} }

// A peer is another sandbox.
type peer struct {
	name, program string
	// configure sets it up as close to gojail's defaults as it goes. limits may be nil.
	configure func(s *session, ctx context.Context, program string, limits *cgroupPlace) (contender, error)
}

func peers() []peer {
	return []peer{
		{"bubblewrap", "bwrap", (*session).bubblewrap},
		{"nsjail", "nsjail", (*session).nsjail},
		{"runc", "runc", (*session).runc},
		{"gvisor", "runsc", (*session).gvisor},
		{"runsc", "runsc", (*session).runsc},
	}
}

// Peers lists the other sandboxes, with gvisor for gojail's own --isolation gvisor.
func Peers() (names []string) {
	for _, p := range peers() {
		names = append(names, p.name)
	}
	return names
}

// enter tries a peer with cgroups and, if this user cannot give it those, without.
func (s *session) enter(ctx context.Context, p peer) (c contender, err error) {
	program, err := findProgram(p.program)
	if err != nil {
		return c, err
	}
	for _, limits := range slices.Compact([]*cgroupPlace{findCgroupPlace(), nil}) {
		c, err = p.configure(s, ctx, program, limits)
		if err == nil {
			err = c.try(ctx, s.Command)
		}
		if err == nil {
			break
		}
	}
	return c, err
}

// A cgroupPlace is where the peers may make their cgroups: where gojail makes its own.
type cgroupPlace struct {
	v1 map[string]string // by controller
	v2 string
}

func findCgroupPlace() *cgroupPlace {
	usable := func(at string) (version int) {
		if parent, err := cgroup.Find(at); err == nil && parent.Controllers()&cgroup.Limiting == cgroup.Limiting {
			return parent.Version
		}
		return 0
	}
	version := usable("") // first, since it may move this process out of a login session
	membership, _ := os.ReadFile("/proc/self/cgroup")
	own := map[string]string{}
	for line := range strings.Lines(string(membership)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				own[controller] = fields[2]
			}
		}
	}
	if version == 1 {
		return &cgroupPlace{v1: own}
	}
	for at := own[""]; version == 2; at = path.Dir(at) {
		if usable(at) == 2 {
			return &cgroupPlace{v2: at}
		} else if at == path.Dir(at) {
			break
		}
	}
	return nil
}

func (p *cgroupPlace) String() string {
	switch {
	case p == nil:
		return "no limits (it could not use a cgroup)"
	case p.v1 != nil:
		return "memory, pids and CPU limits (cgroup1)"
	}
	return "memory, pids and CPU limits (cgroup2)"
}

func present(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })
}

func (*session) bubblewrap(_ context.Context, program string, _ *cgroupPlace) (contender, error) {
	flags := `--unshare-all --die-with-parent --new-session --clearenv --cap-drop ALL --uid 65534
		--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --symlink usr/bin /bin`
	for _, path := range present("/etc/ld.so.cache", "/etc/alternatives", "/etc/ssl/certs") {
		flags += " --ro-bind " + path + " " + path
	}
	flags += " --proc /proc --dev /dev --size " + tmpfsSize + " --tmpfs /tmp --size " + tmpfsSize +
		" --tmpfs /dev/shm --remount-ro /"
	return contender{
		name: "bubblewrap", enforces: "namespaces; no seccomp, no limits",
		wrap: after(append([]string{program}, strings.Fields(flags)...)),
	}, nil
}

func (*session) nsjail(_ context.Context, program string, limits *cgroupPlace) (contender, error) {
	flags := fmt.Sprintf(`-Mo -Q -t 10 -u 65534:%d -g 65534:%d -R /usr -s usr/lib:/lib -s usr/lib64:/lib64 -s usr/bin:/bin
		-B /dev/null -m none:/tmp:tmpfs:size=%[3]s -m none:/dev/shm:tmpfs:size=%[3]s`, os.Geteuid(), os.Getegid(), tmpfsSize)
	for _, path := range present("/etc/ld.so.cache", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/full") {
		flags += " -R " + path
	}
	if limits != nil {
		flags += fmt.Sprintf(" --cgroup_mem_max %d --cgroup_pids_max %d --cgroup_cpu_ms_per_sec 1000", memoryLimit, pidsLimit)
	}
	argv := append([]string{program}, strings.Fields(flags)...)
	if limits != nil && limits.v1 != nil {
		argv = append(argv, "--cgroup_mem_parent", "."+limits.v1["memory"], "--cgroup_pids_parent", "."+limits.v1["pids"],
			"--cgroup_cpu_parent", "."+limits.v1["cpu"])
	} else if limits != nil {
		argv = append(argv, "--use_cgroupv2", "--cgroupv2_mount", path.Join("/sys/fs/cgroup", limits.v2))
	}
	argv = append(argv, "--seccomp_string", "ERRNO(1) { "+strings.Join(deniedCalls(), ", ")+" } DEFAULT ALLOW", "--")
	return contender{name: "nsjail", enforces: "namespaces, a short seccomp denylist, " + limits.String() + ", timeout",
		wrap: after(argv)}, nil
}

func (s *session) gvisor(ctx context.Context, _ string, _ *cgroupPlace) (contender, error) {
	spec := s.spec(s.Command)
	spec.Isolation = "gvisor"
	c, err := s.gojail(ctx, "gojail --isolation gvisor", s.Gojail, spec, "--isolation", "gvisor")
	c.every = verySlow
	return c, err
}
