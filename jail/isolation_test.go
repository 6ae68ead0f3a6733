package jail_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// walls_test.go and limits_test.go cover every back end. Here is what gVisor does in its own way.

func underGVisor(t *testing.T, spec jail.Spec) jail.Spec {
	t.Helper()
	testenv.Heavy(t)
	testenv.Program(t, "runsc")
	spec.Isolation = "gvisor"
	return spec
}

func TestGVisorRefusesByName(t *testing.T) {
	for want, spec := range map[string]jail.Spec{
		"--allow-host":   {Network: jail.Network{AllowHosts: []string{"a.test"}}},
		"rw volume":      {Volumes: volume(t.TempDir(), "/work", jail.ReadWrite)},
		"--seccomp":      {Seccomp: jail.Seccomp{Profile: []byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`)}},
		"noexec":         {Tmpfs: []jail.Tmpfs{{Path: "/tmp", NoExec: true}}},
		"--trace-denied": {Seccomp: jail.Seccomp{TraceDenied: true}},
	} {
		spec.Command, spec.Isolation = []string{"true"}, "gvisor"
		result, err := jail.Run(t.Context(), spec)
		wantEnd(t, result, jail.StatusError, 125)
		_ = wantError[*jail.SpecError](t, err, "gvisor", want)
	}
}

func TestGVisorWithoutAWorkingRunsc(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"apt install runsc":        {},
		"runsc says: out of order": {"runsc": "#!/bin/sh\necho out of order >&2\n"},
		"runsc cannot be executed": {"runsc": "#!/missing\n"},
	} {
		t.Setenv("PATH", testenv.Tree(t, files))
		result, _ := jail.Run(t.Context(), jail.Spec{Command: shell("echo ran"), Isolation: "gvisor"})
		if wantEnd(t, result, jail.StatusError, 125); !strings.Contains(result.Message, want) || result.Stdout+result.Stderr != "" {
			t.Errorf("want %q and no output, got %s", want, describe(result))
		}
	}
}

// Newer releases execute their kernel from gvisor-bin, beside the real runsc.
func TestGVisorGivesRunscItsHelpers(t *testing.T) {
	const runsc = `#!/bin/sh
kernel=${0%/*}/gvisor-bin/gvisor_sentry
[ -e $kernel ] && exec $kernel
echo "sidecar not usable: stat $kernel" >&2`
	dir := testenv.Tree(t, map[string]string{
		"bin/runsc": "-> ../release/runsc", "release/runsc": runsc, "release/neighbour": "",
		"release/gvisor-bin/gvisor_sentry": "-> ../../store/sentry", "release/gvisor-bin/broken": "-> absent",
		"store/sentry": "#!/bin/sh\ncd ${0%/*}/..; [ -e neighbour ] || [ -w $0 ] || echo the kernel ran >&2\n",
	})
	t.Setenv("PATH", dir+"/bin")
	spec := jail.Spec{Command: shell("echo ran"), Isolation: "gvisor"}
	_, err := jail.Run(t.Context(), spec)
	_ = wantError[*jail.SetupError](t, err, "the kernel ran")

	testenv.Check(t, os.RemoveAll(dir+"/release/gvisor-bin"))
	result, err := jail.Run(t.Context(), spec)
	_ = wantError[*jail.SetupError](t, err, dir+"/release/gvisor-bin/gvisor_sentry")
	wantHint(t, result, "gvisor-bin")
}

func TestGVisorCannotExecute(t *testing.T) {
	t.Parallel()
	for name, exitCode := range map[string]int{"no-such-program": 127, "/tmp/data": 126} {
		result, _ := jail.Run(t.Context(), underGVisor(t, jail.Spec{Command: []string{name}, Files: map[string][]byte{"data": nil}}))
		wantEnd(t, result, jail.StatusError, exitCode)
	}
}

func TestGVisorInitIsOutOfReach(t *testing.T) {
	gvisorRoute.probe(t, jail.Spec{}, `
assert "gVisor" in subprocess.check_output("dmesg", text=True)
same(os.getppid(), 1)
refused((EPERM,), os.kill, 1, signal.SIGKILL)
refused((EACCES,), read, "/proc/1/mem")
refused((EACCES,), os.listdir, "/proc/1/root")
refused((EACCES, errno.ENXIO), write, "/proc/1/fd/3")
assert not {".gojail", "fuse", "net"} & set(os.listdir("/dev")), os.listdir("/dev")
refused((EACCES,), write, "/dev/new")
write("/dev/null", b"x")
assert "gojail-init" not in os.listdir("/..")
`)
}

func TestGVisorFilesInAndOut(t *testing.T) {
	t.Parallel()
	private, scratch, output := testenv.Tree(t, map[string]string{"secret": "private\n"}), testenv.Tree(t, map[string]string{"old": ""}), t.TempDir()
	testenv.Check(t, errors.Join(os.Chmod(private, 0o700), os.Chmod(private+"/secret", 0o600)))
	result := mustRun(t, underGVisor(t, jail.Spec{
		Command: shell("cat - in/given /tmp/private/secret > out/all; rm /work/old"), Stdin: strings.NewReader("typed\n"),
		Files: map[string][]byte{"in/given": []byte("given\n")}, OutputDir: output,
		Volumes: append(volume(private, "/tmp/private", ""), volume(scratch, "/work", jail.CopyOnWrite)...),
	}))
	if wantOutput(t, result, ""); testenv.Content(t, output, "all") != "typed\ngiven\nprivate\n" || len(result.Files) != 1 {
		t.Errorf("got %s", describe(result))
	}
	if !slices.Equal(result.Changes, []jail.Change{{Path: "/work/old", Kind: "deleted"}}) || !pathExists(scratch, "old") {
		t.Errorf("the changes are %v", result.Changes)
	}
}

func TestGVisorTouchesMoreFilesThanItHasDescriptors(t *testing.T) {
	t.Parallel()
	spec := jail.Spec{Command: shell(`for dir in /tmp /dev/shm /more; do for i in $(seq 1100); do : > $dir/$i; done; done`), Tmpfs: []jail.Tmpfs{{Path: "/more"}}}
	wantOutput(t, mustRun(t, underGVisor(t, spec)), "")
}

func TestGVisorRunsATree(t *testing.T) {
	t.Parallel()
	tree := testenv.Tree(t, map[string]string{"etc/motd": "the tree's\n"})
	installBusybox(t, tree)
	before := testenv.Snapshot(t, tree)
	spec := jail.Spec{RootFS: tree, Command: []string{"sh", "-ec", "cat /etc/motd; touch /tmp/new; [ ! -e /usr/bin ]; ! touch /new"}}
	if wantOutput(t, mustRun(t, underGVisor(t, spec)), "the tree's\n"); testenv.Snapshot(t, tree) != before {
		t.Error("the tree has changed")
	}
}

func TestGVisorForwardsSignals(t *testing.T) {
	t.Parallel()
	output := &liveOutput{}
	process := mustStart(t, underGVisor(t, jail.Spec{Stdout: output, Command: []string{"/bin/sh", "-c", `
		trap : INT; sh -c 'echo ready; exec sleep 100'; echo child $?; exec sleep 100`}}))
	output.await(t, "ready")
	testenv.Check(t, process.Signal(syscall.SIGINT))
	output.await(t, "child 130")
	testenv.Check(t, process.Signal(syscall.SIGTERM))
	wantEnd(t, mustWait(t, process), jail.StatusSignaled, 143)
	if err := process.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("after the end: %v", err)
	}
}

func TestGVisorGivesPipesForATerminal(t *testing.T) {
	t.Parallel()
	_, terminal := testenv.Terminal(t)
	output := &liveOutput{}
	mustRun(t, underGVisor(t, jail.Spec{Command: shell("[ -t 1 ] || echo pipe"), Terminal: true, Stdin: terminal, Stdout: output}))
	if output.String() != "pipe\n" {
		t.Errorf("got %q", output)
	}
}

func TestGVisorPoolAndSession(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	pool := openPool(t, underGVisor(t, jail.Spec{Volumes: volume(data, "/data", "")}), jail.PoolOptions{Jobs: 1})
	const big = "import time; held = b'x' * (150 << 20); time.sleep(0.5)"
	wantOutput(t, submit(t, pool, jail.Job{Code: big}), "")
	wantEnd(t, submit(t, pool, jail.Job{Code: big, Limits: jail.Limits{Memory: 32 << 20}}), jail.StatusOutOfMemory, 137)

	session := openSession(t, underGVisor(t, jail.Spec{Volumes: volume(data, "/data", "")}))
	wantValue(t, session, "import os; os.path.exists('/data/new')", "False")
	testenv.Check(t, os.WriteFile(data+"/new", nil, 0o644))
	wantValue(t, session, "os.path.exists('/data/new')", "True")
	late := submit(t, session, jail.Job{Code: "while True: pass", Limits: jail.Limits{Timeout: testenv.Stretch(500 * time.Millisecond)}})
	wantEnd(t, late, jail.StatusTimeout, 124)
	wantStateKept(t, session, late)
}

// gVisorProcesses lists all that run on the host for a marked jail, though some have left its mounts.
func gVisorProcesses(mountPoint string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*")
	pids = processesShowing(mountPoint)
	for grown := true; grown; {
		grown = false
		for _, file := range files {
			var pid int
			if _, _ = fmt.Sscanf(file, "/proc/%d", &pid); !slices.Contains(pids, pid) && slices.Contains(pids, parentOf(pid)) {
				pids, grown = append(pids, pid), true
			}
		}
	}
	return pids
}

func TestGVisorIsUnprivilegedAndItsDeathIsNoSuccess(t *testing.T) {
	t.Parallel()
	stdin, typed := io.Pipe()
	defer typed.Close()
	spec, mountPoint := marked(underGVisor(t, jail.Spec{Command: []string{"cat"}, Stdin: stdin}))
	process := mustStart(t, spec)
	kernel := 0
	for _, pid := range gVisorProcesses(mountPoint) {
		if os.Geteuid() == 0 && strings.Contains(procFile(pid, "status"), "\nUid:\t0\t") {
			t.Errorf("%q runs as root", procFile(pid, "cmdline"))
		}
		if strings.HasPrefix(procFile(pid, "cmdline"), "runsc-sandbox") && kernel == 0 {
			kernel = pid
		}
	}
	if kernel == 0 {
		t.Fatal("gVisor's kernel is not running")
	}
	testenv.Check(t, syscall.Kill(kernel, syscall.SIGKILL))
	result, _ := process.Wait()
	wantEnd(t, result, jail.StatusError, 125)
}

func TestGVisorCanceledAtAnyInstant(t *testing.T) {
	spec, mountPoint := marked(underGVisor(t, jail.Spec{Command: []string{"sleep", "100"}}))
	if !testenv.InChild(t, nil) {
		return
	}
	forbidLeaks(t)
	for delay := time.Millisecond; delay < time.Second; delay *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		result, _ := jail.Run(ctx, spec)
		cancel()
		if wantEnd(t, result, jail.StatusCanceled, 137); len(processesShowing(mountPoint)) > 0 {
			t.Fatalf("processes are left after %v", delay)
		}
	}
}

func TestGVisorEndsWithAKilledSupervisor(t *testing.T) {
	t.Parallel()
	spec, mountPoint := marked(underGVisor(t, jail.Spec{Command: shell("echo running; sleep 100"), Stdout: os.Stdout}))
	if testenv.IsChild(t) {
		spec.Tmpfs[0].Path = os.Getenv("MARKER")
		mustRun(t, spec)
		return
	}
	for _, booted := range []bool{false, true} {
		child, output := testenv.Child(t), &liveOutput{}
		child.Env, child.Stdout = append(child.Env, "MARKER="+mountPoint, "TMPDIR="+t.TempDir()), output
		testenv.Check(t, child.Start())
		var pids []int
		testenv.Eventually(t, "runsc to start", func() bool {
			due := !booted || strings.Contains(output.String(), "running")
			pids = gVisorProcesses(mountPoint)
			return due && len(pids) > 1
		})
		testenv.Check(t, child.Process.Kill())
		_ = child.Wait()
		testenv.Eventually(t, "gVisor to end", func() bool {
			return len(processesShowing(mountPoint)) == 0 && !slices.ContainsFunc(pids, func(pid int) bool { return procFile(pid, "cmdline") != "" })
		})
	}
}

func TestExplainOCIRunsUnderRunc(t *testing.T) {
	testenv.Heavy(t)
	runc := testenv.Program(t, "runc")
	if os.Geteuid() != 0 {
		t.Skip("the config has no user namespace, so runc needs root")
	}
	tree := testenv.Tree(t, map[string]string{"etc/motd": ""})
	installBusybox(t, tree)
	before := testenv.Snapshot(t, tree)
	for name, root := range map[string]string{"host": "", "tree": tree} {
		t.Run(name, func(t *testing.T) {
			config, err := jail.ExplainOCI(jail.Spec{RootFS: root, Files: map[string][]byte{"in/given": []byte("a\x00\\n")}, Command: []string{"sh", "-ec", `
				id -un; cat in/given; touch out/new in/new /dev/shm/new; touch /new 2> /dev/null || cat /proc/self/status`}})
			testenv.Check(t, err)
			run := exec.Command(runc, "--root", t.TempDir(), "run", "oci-test-"+uniqueSeconds())
			run.Dir = testenv.Tree(t, map[string]string{"config.json": config, "rootfs/": ""})
			output, err := run.CombinedOutput()
			for _, want := range []string{"nobody\na\x00\\n", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
				if err != nil || !strings.Contains(string(output), want) {
					t.Fatalf("want %q, got %v: %s", want, err, output)
				}
			}
		})
	}
	if testenv.Snapshot(t, tree) != before {
		t.Error("the tree has changed")
	}
}
