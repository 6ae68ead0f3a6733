package vm

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/front/doctor"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/seccomp"
)

// dockerLike refuses what Docker's default profile refuses a container that lacks CAP_SYS_ADMIN,
// of the calls that gojail needs.
const dockerLike = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
	{"names": ["unshare", "mount", "umount2", "pivot_root", "open_tree", "move_mount", "fsopen", "mount_setattr"], "action": "SCMP_ACT_ERRNO"},
	{"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
	{"names": ["clone"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 268435456, "valueTwo": 268435456}]}]}`

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "filtered" {
		panic(executeFiltered(os.Args[2]))
	}
	m.Run()
}

func executeFiltered(script string) error {
	filter, err := seccomp.New(seccomp.Options{Profile: []byte(dockerLike)})
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	program := unix.SockFprog{Len: uint16(len(filter.Program())), Filter: &filter.Program()[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return unix.Exec(script, []string{script}, os.Environ())
}

// wantRefusal expects that nothing runs, and that the run and doctor give the same remedy first.
func (s scene) wantRefusal(t *testing.T, remedy string) (hints []string) {
	t.Helper()
	r := s.gojail(t, "-- echo ran")
	if t.Logf("%s: %q", r.Message, r.Hints); r.Status != jail.StatusError || r.ExitCode != 125 || r.Stdout != "" || len(r.Hints) == 0 {
		t.Fatalf("%+v", r)
	}
	wantMention(t, r.Hints[:1], remedy)
	report := s.doctor(t)
	start := checkNamed(t, report, "start")
	if report.OK || start.Status != doctor.Failed {
		t.Errorf("%+v", report)
	}
	wantMention(t, start.Remedies, remedy)
	return r.Hints
}

// commandIn returns the first remedy's command, for root to run.
func commandIn(t *testing.T, remedies []string) string {
	t.Helper()
	parts := strings.Split(strings.Join(remedies, " "), "`")
	if len(parts) < 3 {
		t.Fatalf("no command in %q", remedies)
	}
	return strings.ReplaceAll(parts[1], "sudo ", "")
}

func (s scene) wantRun(t *testing.T) {
	t.Helper()
	if r := s.gojail(t, "-- echo ran"); r.Stdout != "ran\n" {
		t.Errorf("%+v", r)
	}
}

func unshared(namespaces, setUp string) scene {
	return scene(`exec unshare ` + namespaces + ` sh -ec '` + setUp + `; exec "$1"' - "$1"`)
}

func TestConditionsOfSysctls(t *testing.T) {
	needGuest(t)
	names := []string{"kernel.unprivileged_userns_clone"}
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"} {
		names = append(names, "user.max_"+kind+"_namespaces")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			change(t, "sysctl -w "+name+"=0", "sysctl -w "+name+"="+asIs.must(t, "sysctl -n "+name))
			if strings.HasPrefix(name, "user.") {
				wantMention(t, asIs.gojail(t, "-- true").Hints, name+" is 0")
			}
			asIs.must(t, commandIn(t, asUser.wantRefusal(t, name+" is 0")))
			asUser.wantRun(t)
		})
	}
}

func TestConditionsOfContainers(t *testing.T) {
	needGuest(t)
	masked := unshared("--mount", "mount --bind /dev/null /proc/kcore; mount --bind -o ro /proc/sys /proc/sys")
	t.Run("masked /proc", func(t *testing.T) {
		masked.wantRefusal(t, "systempaths=unconfined")
		asUser.within(masked).wantRefusal(t, "systempaths=unconfined")
		scene(`KUBERNETES_SERVICE_HOST=pod exec "$1"`).within(masked).wantRefusal(t, "procMount: Unmasked")
	})
	t.Run("seccomp", func(t *testing.T) {
		self, err := os.Executable()
		testenv.Check(t, err)
		filtered := scene("exec " + self + ` filtered "$1"`)
		filtered.wantRefusal(t, "seccomp=unconfined")
		asUser.within(filtered).wantRefusal(t, "seccomp=unconfined")
	})
	t.Run("AppArmor", func(t *testing.T) {
		const profile = "echo 'profile no-mounts flags=(attach_disconnected) { file, capability, network, signal, ptrace, umount, deny mount, }' | apparmor_parser"
		change(t, "mount -t securityfs securityfs /sys/kernel/security; "+profile+" -r", profile+" -R; umount /sys/kernel/security")
		scene(`exec aa-exec -p no-mounts "$1"`).wantRefusal(t, "apparmor=unconfined")
	})
	t.Run("chroot", func(t *testing.T) {
		scene(`exec unshare --mount sh -ec 'cd $(mktemp -d); for d in usr etc dev proc sys mnt; do mkdir $d; mount --rbind /$d $d; done
			ln -s usr/bin usr/lib usr/lib64 .; mkdir tmp; cp "$1" tmp; exec chroot . "$1"' - "$1"`).wantRefusal(t, "in a chroot")
	})

	// Each entry makes a cgroup, as a runtime does, and then a namespace whose root that is.
	container := func(mountOptions string) scene {
		return unshared("--mount --cgroup", "umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -o remount,bind,"+mountOptions+" /sys/fs/cgroup").
			within(`mkdir /sys/fs/cgroup/container-$$; echo 0 >/sys/fs/cgroup/container-$$/cgroup.procs; exec "$1"`)
	}
	t.Run("alone in writable cgroups", func(t *testing.T) { container("rw").wantLimits(t, "") })
	t.Run("not alone", func(t *testing.T) {
		crowded := scene(`"$1" || :; cat /sys/fs/cgroup/cgroup.subtree_control >&2`).within(container("rw"))
		out := crowded.try(t, "exec gojail --json -- true 2>/dev/null")
		if wantMention(t, decode[jail.Result](t, out).Warnings, "holds other processes"); out.stderr != "" {
			t.Errorf("controllers were enabled in a cgroup that holds processes: %s", out.stderr)
		}
	})
	t.Run("read-only cgroups", func(t *testing.T) { container("ro").wantFallback(t, "needs a writable /sys/fs/cgroup") })
}

func TestConditionsOfCgroups(t *testing.T) {
	needGuest(t)
	t.Run("none mounted", func(t *testing.T) {
		unshared("--mount", "umount /sys/fs/cgroup").wantFallback(t, "mount -t cgroup2")
	})
	t.Run("none writable", func(t *testing.T) {
		stranger := asUser.within(`echo 0 >/sys/fs/cgroup/cgroup.procs; exec "$1"`)
		stranger.wantFallback(t, "give this user a cgroup")
		if r := stranger.gojail(t, forks); len(r.Stdout) != 7 {
			t.Errorf("pids: %+v", r)
		}
		report := stranger.doctor(t)
		if !report.OK || !slices.ContainsFunc(report.Checks, func(c doctor.Check) bool { return c.Status == doctor.Warning }) {
			t.Errorf("%+v", report)
		}
		remedy := commandIn(t, checkNamed(t, report, "cgroups").Remedies)
		asUser.within(scene("("+remedy+`) >/dev/null; exec "$1"`)).wantLimits(t, "")
	})
	t.Run("--cgroup-parent", func(t *testing.T) {
		const parent = "/sys/fs/cgroup/chosen"
		change(t, "mkdir "+parent, "rmdir "+parent)
		asIs.wantLimits(t, "--cgroup-parent /chosen")
		wantMention(t, []string{asIs.must(t, "cat "+parent+"/memory.events")}, "oom_group_kill 1")
		asIs.must(t, "chown -R 1000 "+parent)
		if r := asUser.gojail(t, "--cgroup-parent /chosen -- true"); r.ExitCode != 125 || !strings.Contains(r.Message, "must be able to write /sys/fs/cgroup/cgroup.procs") {
			t.Errorf("%+v", r)
		}
		asIs.must(t, "echo 0 >"+parent+"/cgroup.max.descendants")
		wantMention(t, asIs.gojail(t, "--cgroup-parent /chosen -- true").Hints, "cgroup.max.descendants")
	})
	t.Run("a caller that the kernel never kills", func(t *testing.T) {
		scene(`echo -1000 >/proc/self/oom_score_adj; exec "$1"`).wantLimits(t, "--timeout 20")
	})
}

func TestConditionsOfShortage(t *testing.T) {
	needGuest(t)
	t.Run("descriptors", func(t *testing.T) {
		for _, limit := range []string{"12", "16", "18", "20", "24"} {
			r := decode[jail.Result](t, asIs.try(t, "exec prlimit --nofile="+limit+" gojail --json -- true"))
			if r.ExitCode != 0 || limit == "12" {
				wantMention(t, append(r.Hints, r.Message), "ulimit -n")
			}
		}
	})
	t.Run("processes", func(t *testing.T) {
		const full = "/sys/fs/cgroup/full"
		change(t, "mkdir "+full+"; echo 0 >"+full+"/pids.max", "rmdir "+full)
		wantMention(t, asIs.gojail(t, "--cgroup-parent /full -- true").Hints, "pids.max")
	})
	t.Run("disk", func(t *testing.T) {
		full := unshared("--mount", "mkdir -p /tmp/state-; mount -t tmpfs -o size=4k tmpfs /tmp/state-; echo >/tmp/state-/filler")
		r := full.gojail(t, "-- echo ran")
		if wantMention(t, r.Warnings, "no space left"); r.Stdout != "ran\n" {
			t.Errorf("%+v", r)
		}
		wantMention(t, []string{checkNamed(t, full.doctor(t), "audit log").Detail}, "full")
	})
}

// Linux 6.1.170 kills a child that is cloned into a cgroup, once its parent's cgroup has been killed.
func TestConditionsAfterACgroupKill(t *testing.T) {
	needGuest(t)
	const top = "/sys/fs/cgroup/killed"
	change(t, "mkdir -p "+top+"/shell; echo 1 >"+top+"/cgroup.kill", "rmdir "+top+"/shell "+top)
	killed := scene("echo 0 >" + top + `/shell/cgroup.procs; exec "$1"`)
	if got := killed.must(t, "gojail-plain --require-cgroups --pids-limit 1 -- echo ran"); got != "ran" {
		t.Errorf("want one run, got %q", got)
	}
	killed.wantLimits(t, "")

	asIs.must(t, "chown -R 1000 "+top)
	report := asUser.within(killed).doctor(t) // which tries every wall
	if strings.HasPrefix(asIs.must(t, "uname -r"), "6.1.0-47-") {
		wantMention(t, []string{checkNamed(t, report, "cgroups").Detail}, "cgroup.kill")
	}
	if !report.OK || report.EnforcedBy.Memory != "cgroup2" {
		t.Errorf("%+v", report)
	}
}

// As with sudo in a desktop's terminal.
func TestConditionsOfRootInAUsersCgroup(t *testing.T) {
	needGuest(t)
	const top = "/sys/fs/cgroup/desktop"
	change(t, "mkdir -p "+top+"/shell; echo +memory +pids +cpu >"+top+"/cgroup.subtree_control; chown -R 1000 "+top, "rmdir "+top+"/shell "+top)
	scene("echo 0 >"+top+`/shell/cgroup.procs; exec "$1"`).wantLimits(t, "")
}
