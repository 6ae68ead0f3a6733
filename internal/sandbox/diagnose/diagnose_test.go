package diagnose

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/testenv"
)

type files = map[string]string

const (
	userns   = sandbox.StepCreateUserNamespace
	ubuntu   = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	mounts   = "proc/self/mountinfo"
	plain    = "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /proc rw - proc proc rw\n3 2 0:3 / /proc/sys/fs/binfmt_misc rw - autofs none rw\n"
	masked   = plain + "4 2 0:4 /null /proc/kcore rw - tmpfs tmpfs rw\n"
	filtered = "Name:\tgojail\nSeccomp:\t2\nSeccomp_filters:\t1\n"
	manager  = "sys/fs/cgroup/user.slice/user-7.slice/user@7.service/cgroup.controllers"
)

func madeUp(t *testing.T, differences files) host {
	t.Helper()
	tree := files{
		"proc/self/status": "Seccomp:\t0\n", mounts: plain, "proc/self/cgroup": "0::/\n", "proc/self/attr/current": "unconfined\n",
		"sys/fs/cgroup/cgroup.controllers": "cpuset cpu memory pids\n", "proc/sys/user/max_user_namespaces": "99\n",
	}
	maps.Copy(tree, differences)
	maps.DeleteFunc(tree, func(_, content string) bool { return content == "absent" })
	return host{root: testenv.Tree(t, tree), uid: 7, executable: "/opt/bin/gojail", calls: newestCalls}
}

func TestHints(t *testing.T) {
	noCgroups := fmt.Errorf("%w, and so on", sandbox.ErrNoCgroups)
	for _, c := range []struct {
		step string
		err  error
		host files
		want string
	}{
		{userns, unix.EPERM, nil, SeeDoctor},
		{"do something new", errors.New("no"), files{ubuntu: "1\n"}, SeeDoctor},
		{userns, unix.EPERM, files{"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "kernel.unprivileged_userns_clone=1"},
		{userns, unix.EACCES, files{ubuntu: "1\n"}, "/opt/bin/gojail flags=(unconfined) { userns, }"},
		{sandbox.StepCreateNamespaces, unix.EPERM, files{ubuntu: "1\n"}, "apparmor_parser -r /etc/apparmor.d/opt.bin.gojail"},
		{sandbox.StepCreateNamespaces, unix.EPERM, files{ubuntu: "0\n"}, SeeDoctor},
		{sandbox.StepCreateNamespaces, unix.EPERM, files{ubuntu: "1\n", ".dockerenv": ""}, "on the host"},
		{userns, unix.EPERM, files{"proc/self/status": filtered, ".dockerenv": ""}, "docker run --security-opt seccomp=unconfined"},
		{userns, unix.ENOSYS, files{"proc/self/status": filtered, "run/.containerenv": ""}, "podman run"},
		{userns, unix.EPERM, files{"proc/self/status": filtered, "proc/self/cgroup": "0::/system.slice/a\x1b.service\n"}, `in the unit a\x1b.service`},
		{userns, unix.EPERM, files{mounts: "2 1 0:2 / /proc rw - proc proc rw\n"}, "chroot"},
		{userns, unix.EINVAL, nil, "CONFIG_USER_NS"},
		{userns, unix.ENOENT, files{"proc/self/status": "absent"}, "/proc is not mounted"},
		{"mount /proc", unix.EPERM, files{mounts: masked, ".dockerenv": ""}, "docker run --security-opt systempaths=unconfined"},
		{"mount /proc", unix.EPERM, files{mounts: masked, ".dockerenv": "", "proc/self/ns/pid": "-> pid:[4026531836]"}, "in Docker, use"},
		{"mount /proc", unix.EPERM, nil, SeeDoctor},
		{"make the jail's root", unix.EACCES, files{"proc/self/attr/current": "docker-default (enforce)\n"}, "profile docker-default,"},
		{"mount /work", unix.ENODEV, nil, "modprobe overlay"},
		{userns, unix.ENOSPC, files{"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces=16384"},
		{userns, unix.ENOSPC, nil, "used up (user.max_user_namespaces is 99"},
		{sandbox.StepCreateNamespaces, unix.ENOSPC, files{"proc/sys/user/max_net_namespaces": "0\n"}, "user.max_net_namespaces=16384"},
		{"write /tmp/a", unix.ENOSPC, nil, "--tmpfs"},
		{"unpack", unix.EDQUOT, nil, "disk is full"},
		{"open /a", unix.EMFILE, nil, "ulimit -n"},
		{userns, unix.EAGAIN, nil, "pids.max"},
		{sandbox.StepCreateCgroup, unix.EAGAIN, nil, "cgroup.max.descendants"},
		{sandbox.StepCreateCgroup, noCgroups, nil, "chown -R 7"},
		{sandbox.StepCreateCgroup, noCgroups, files{".dockerenv": ""}, "--cgroupns=private"},
		{sandbox.StepCreateCgroup, noCgroups, files{"sys/fs/cgroup/cgroup.controllers": "cpu pids\n"}, "offers no memory controller"},
		{sandbox.StepCreateCgroup, noCgroups, files{"sys/fs/cgroup/cgroup.controllers": "absent", "sys/fs/cgroup/memory/": ""}, "unified_cgroup_hierarchy=1"},
		{sandbox.StepCreateCgroup, noCgroups, files{"proc/self/cgroup": "0::/system.slice/a.service\n"}, "a.service its own cgroups with Delegate=yes"},
		{sandbox.StepCreateCgroup, noCgroups, files{"proc/self/cgroup": "0::/user.slice/user-7.slice/session-1.scope\n", manager: "memory pids\n"}, "users the cpu controller"},
		{sandbox.StepCreateCgroup, noCgroups, files{"proc/self/cgroup": "0::/user.slice/user-7.slice/session-1.scope\n", manager: "cpu memory pids\n"}, "dbus-user-session"},
		{sandbox.StepCreateCgroup, noCgroups, files{"proc/self/cgroup": "0::/user.slice/user-0.slice/session-1.scope\n"}, "another user's session"},
	} {
		step := &sandbox.StepError{Step: c.step, Err: c.err}
		if action, object, found := strings.Cut(c.step, " /"); found {
			step.Step, step.Object = action, "/"+object
		}
		if got := madeUp(t, c.host).hints(step); !strings.Contains(got[0], c.want) {
			t.Errorf("%v on %q: got %q, want %q first", step, c.host, got, c.want)
		}
	}
}

func TestKernelIsAskedForItsCalls(t *testing.T) {
	step := &sandbox.StepError{Step: "make the mounts read-only", Err: unix.ENOSYS}
	h := madeUp(t, nil)
	if got := h.hints(step); got[0] != SeeDoctor {
		t.Errorf("this kernel has them all: %q", got)
	}
	h.calls = append([]systemCall{{"a_future_call", 511}}, h.calls...)
	if got := h.hints(step); !strings.Contains(got[0], "lacks a_future_call: install Linux") {
		t.Errorf("got %q", got)
	}
	h.root = madeUp(t, files{"proc/self/status": filtered}).root
	if got := h.hints(step); len(got) != 2 || !strings.Contains(got[0], "seccomp filter") {
		t.Errorf("under a filter: %q", got)
	}
}

func TestOddPathStaysOutOfTheCommand(t *testing.T) {
	h := madeUp(t, files{ubuntu: "1\n"})
	for _, h.executable = range []string{"/a b/gojail", "/a';id;'/gojail", "/a/**", "/a/gojail (deleted)", ""} {
		if got := h.ubuntuRestriction()[0]; !strings.Contains(got, "profile usr.local.bin.gojail /usr/local/bin/gojail flags") {
			t.Errorf("%q: %s", h.executable, got)
		}
	}
}

// AppArmor 3 knows neither the userns rule nor ABI 4, so this checks the rest of the profile.
func TestProfileParses(t *testing.T) {
	parser := testenv.Program(t, "apparmor_parser")
	profile := strings.Split(madeUp(t, files{ubuntu: "1\n"}).ubuntuRestriction()[0], "'")[1]
	parse := exec.Command(parser, "--names")
	parse.Stdin = strings.NewReader(strings.NewReplacer("4.0", "3.0", "userns,", "").Replace(profile))
	if out, err := parse.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "opt.bin.gojail\n") {
		t.Errorf("%s: %v: %s", profile, err, out)
	}
}
