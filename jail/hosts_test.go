package jail_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/diagnose"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// asOrdinaryUser is inChildren for a test that root would not put to the proof.
func asOrdinaryUser(t *testing.T, test func(t *testing.T, via route)) {
	attributes := &syscall.SysProcAttr{}
	if os.Geteuid() == 0 { // a user to whom nothing is delegated
		attributes.Credential = &syscall.Credential{Uid: 60999, Gid: 60999}
	}
	inChildren(t, attributes, func(t *testing.T, via route) {
		os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
		test(t, via)
	}, sessionRoute, gvisorRoute)
}

// Root's init changes its uid, which hides its memory by itself.
func TestOrdinaryUsersInitIsOutOfReach(t *testing.T) {
	asOrdinaryUser(t, func(t *testing.T, via route) { via.probe(t, jail.Spec{}, initOutOfReach) })
}

func TestWithoutCgroups(t *testing.T) {
	asOrdinaryUser(t, func(t *testing.T, via route) {
		result := via.probe(t, jail.Spec{}, "")
		if result.EnforcedBy.Memory != "fallback" {
			t.Skip("this user has cgroups")
		}
		if result.EnforcedBy.Pids == "none" || !mentions(result.Warnings, "without cgroups") {
			t.Error(describe(result))
		}
		result, err := jail.Run(t.Context(), jail.Spec{Command: []string{"echo", "ran"}, RequireCgroups: true})
		if _ = wantError[*jail.SetupError](t, err, "--require-cgroups"); result.Stdout != "" {
			t.Error("the program ran")
		}

		run := via.open(t, jail.Spec{Limits: jail.Limits{Memory: 48 << 20, Pids: 4}})
		wantOutput(t, run(`[spawn(linger) for _ in range(3)]; refused((EAGAIN,), spawn, linger)`), "")
		for name, code := range map[string]string{
			"not dumpable":     `ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); hold(80)`,
			"main thread gone": `threading.Timer(0.05, hold, [80]).start(); ctypes.CDLL(None).pthread_exit(0)`,
			"memfd":            `fd = os.memfd_create("x"); [os.write(fd, bytes(2**20)) for _ in range(80)]; linger()`,
			"deleted file": `file = open("/dev/shm/x", "wb"); os.unlink(file.name)
[file.write(bytes(2**20)) for _ in range(60)]; linger()`,
		} {
			t.Log(name)
			wantEnd(t, run(code), jail.StatusOutOfMemory, 137)
		}
	})
}

func TestFullDisk(t *testing.T) {
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	disk := t.TempDir()
	testenv.Mount(t, disk, "size=64k")
	result, err := jail.Run(t.Context(), patient(jail.Spec{Command: shell("echo ran; head -c 100000 /dev/zero > out/big"), OutputDir: disk}))
	if wantEnd(t, result, jail.StatusError, 125); !errors.Is(err, unix.ENOSPC) || result.Stdout != "ran\n" {
		t.Errorf("output: %v: %s", err, describe(result))
	}

	_ = os.WriteFile(disk+"/big", make([]byte, 64<<10), 0o644)
	result, err = jail.Run(t.Context(), patient(jail.Spec{Command: []string{"echo", "ran"}, Audit: disk + "/log"}))
	if _ = wantError[*jail.SetupError](t, err, "audit log", "no space"); result.Stdout != "" {
		t.Error("the program ran unaudited")
	}

	t.Setenv("XDG_STATE_HOME", disk)
	result = mustRun(t, jail.Spec{Command: []string{"echo", "ran"}, Audit: jail.DefaultAudit})
	if wantOutput(t, result, "ran\n"); !mentions(result.Warnings, "not audited") {
		t.Error(describe(result))
	}
}

// Each further descriptor takes the set-up one failure further.
func TestDescriptorLimit(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	forbidLeaks(t)
	var usual syscall.Rlimit
	testenv.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	spec := patient(jail.Spec{Command: shell("echo ran; touch out/file"), Volumes: volume(t.TempDir(), "/data", ""), Network: jail.Network{AllowHosts: []string{"a.test"}}})
	for limit := len(openDescriptors()); ; limit++ {
		testenv.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(limit), Max: usual.Max}))
		result, err := jail.Run(t.Context(), spec)
		testenv.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
		if err == nil {
			if wantOutput(t, result, "ran\n"); result.EnforcedBy != mustRun(t, spec).EnforcedBy || len(result.Files) != 1 {
				t.Errorf("with %d descriptors, it did less: %s", limit, describe(result))
			}
			return
		}
		if wantEnd(t, result, jail.StatusError, 125); !strings.Contains(result.Message, "too many open files") {
			t.Errorf("with %d descriptors, the cause is not named: %s", limit, result.Message)
		}
		if limit > 200 {
			t.Fatal("no number of descriptors is enough")
		}
	}
}

// These settings belong to the test's own user namespace.
func TestNamespaceQuota(t *testing.T) {
	attributes := testenv.OwnUsers()
	attributes.Unshareflags = unix.CLONE_NEWNS
	if !testenv.InChild(t, attributes) {
		return
	}
	if strings.Contains(procFile(os.Getpid(), "uid_map"), "4294967295") {
		t.Fatal("this is the host's user namespace")
	}
	forbidLeaks(t)
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"} {
		setting := "max_" + kind + "_namespaces"
		file := "/proc/sys/user/" + setting
		usual := testenv.Content(t, file)
		testenv.Check(t, os.WriteFile(file, []byte("0"), 0))
		result, err := jail.Run(t.Context(), patient(jail.Spec{Command: []string{"echo", "ran"}}))
		testenv.Check(t, os.WriteFile(file, []byte(usual), 0))
		if _ = wantError[*jail.SetupError](t, err, "namespace"); !errors.Is(err, unix.ENOSPC) || result.Stdout != "" {
			t.Errorf("%s: %s", kind, describe(result))
		}
		wantHint(t, result, "_namespaces")
	}
}

func TestCallersAttributesAreNotInherited(t *testing.T) {
	inChildren(t, nil, func(t *testing.T, via route) {
		runtime.LockOSThread() // init, or the command, is forked from this thread
		unix.Umask(0o077)
		signal.Ignore(unix.SIGINT, unix.SIGHUP, unix.SIGPIPE, unix.SIGTTOU)
		blocked := unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGUSR2 - 1)}}
		testenv.Check(t, unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil))
		via.probe(t, jail.Spec{}, `
same((status()["Umask"], int(status()["SigBlk"], 16)), ("0022", 0))
same(int(status()["SigIgn"], 16), 1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)  # by Python
same(read("/proc/self/oom_score_adj"), "1000\n")`)
		ignored := mustRun(t, jail.Spec{Command: []string{"grep", "^SigIgn", "/proc/self/status"}})
		wantOutput(t, ignored, "SigIgn:\t0000000000000000\n")

		// Only a privileged caller can be exempt from the OOM killer.
		if os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0) == nil {
			result := via.open(t, jail.Spec{Limits: jail.Limits{Memory: 48 << 20}})("hold(80)")
			wantEnd(t, result, jail.StatusOutOfMemory, 137)
		}
	}, sessionRoute, gvisorRoute)
}

// The kernel then reaps init, and waiting for it fails.
func TestCallerIgnoresItsChildren(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	signal.Ignore(unix.SIGCHLD)
	wantEnd(t, mustRun(t, jail.Spec{Command: shell("(exit 3) || exit $?"), Volumes: volume(t.TempDir(), "/data", "")}), jail.StatusExited, 3)
}

// A user namespace may mount a proc only with the access times of the host's.
func TestProcWithOtherAccessTimes(t *testing.T) {
	testenv.Heavy(t)
	if os.Geteuid() != 0 {
		t.Skip("only root can change them")
	}
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	const ownProc = `assert len([p for p in os.listdir("/proc") if p.isdigit()]) == 2, os.listdir("/proc")`
	for name, flags := range map[string]uintptr{
		"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME, "strictatime": unix.MS_STRICTATIME,
		"noatime,nodiratime":     unix.MS_NOATIME | unix.MS_NODIRATIME,
		"strictatime,nodiratime": unix.MS_STRICTATIME | unix.MS_NODIRATIME,
	} {
		t.Log(name)
		testenv.Check(t, unix.Mount("", "/proc", "", unix.MS_REMOUNT|unix.MS_BIND|flags, ""))
		cold := coldRoute.probe(t, jail.Spec{}, ownProc)
		if warm := warmRoute.probe(t, jail.Spec{}, ownProc); len(warm.Warnings) != len(cold.Warnings) {
			t.Errorf("the pool fell back: %q", warm.Warnings)
		}
		wantValue(t, openSession(t, jail.Spec{}), "6 * 7", "42")
		wantRunscToSeeNoHostProc(t)
	}
}

// Nothing lets an ordinary user's jail have a relatime proc there, which an older runsc needs.
func TestOrdinaryUserOnANoatimeProc(t *testing.T) {
	testenv.Heavy(t)
	if !testenv.IsChild(t) && os.Geteuid() != 0 {
		t.Skip("only root can remount it")
	}
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	if os.Geteuid() == 0 {
		testenv.Check(t, unix.Mount("", "/proc", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOATIME, ""))
		user := testenv.Child(t)
		user.Path = t.TempDir() + "/test" // gVisor's init is mounted by its path, which the user must reach
		testenv.Check(t, os.WriteFile(user.Path, []byte(testenv.Content(t, "/proc/self/exe")), 0o755))
		testenv.Check(t, os.Chmod(filepath.Join(user.Path, "../.."), 0o755))
		user.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 60999, Gid: 60999}}
		if output, err := user.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	t.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
	coldRoute.probe(t, jail.Spec{}, "")
	warmRoute.probe(t, jail.Spec{}, "")
	if result, err := jail.Run(t.Context(), patient(underGVisor(t, jail.Spec{Command: []string{"true"}}))); err != nil {
		wantHint(t, result, "relatime /proc")
	}
}

func wantRunscToSeeNoHostProc(t *testing.T) {
	stdin, typed := io.Pipe()
	spec, mountPoint := marked(underGVisor(t, jail.Spec{Command: []string{"cat"}, Stdin: stdin}))
	process := mustStart(t, spec)
	var hosts unix.Stat_t
	testenv.Check(t, unix.Stat("/proc", &hosts))
	device := fmt.Sprintf(" %d:%d ", unix.Major(hosts.Dev), unix.Minor(hosts.Dev))
	pids := gVisorProcesses(mountPoint)
	exposed := func(pid int) bool { return strings.Contains(procFile(pid, "mountinfo"), device) }
	if len(pids) == 0 || slices.ContainsFunc(pids, exposed) {
		t.Errorf("want gVisor's processes without the host's /proc, got %v", pids)
	}
	typed.Close()
	wantOutput(t, mustWait(t, process), "")
}

// RHEL 9 calls itself 5.14, and has what later kernels brought.
func TestKernelsNumberDecidesNothing(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	dir := testenv.Tree(t, map[string]string{"secret": "private\n"})
	testenv.Check(t, os.Chmod(dir+"/secret", 0o600))
	spec := jail.Spec{Command: shell("cat /w/secret; touch /w/new"), Volumes: volume(dir, "/w", jail.CopyOnWrite)}
	mustRun(t, spec) // skips where this filesystem cannot be ID-mapped

	const uname26 = 0x20000
	runtime.LockOSThread() // a personality is a thread's
	_, _, _ = unix.Syscall(unix.SYS_PERSONALITY, uname26, 0, 0)
	result, err := jail.Run(t.Context(), patient(spec))
	testenv.Check(t, err)
	wantOutput(t, result, "private\n")
	if report := diagnose.Kernel(); report != nil {
		t.Error(report)
	}
}
