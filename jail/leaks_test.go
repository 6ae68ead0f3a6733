package jail_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func openDescriptors() (targets []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// forbidLeaks fails the test if it ends with more descriptors, goroutines, children or
// mounts than it has now. The test must be alone in its process.
func forbidLeaks(t *testing.T) {
	// Root keeps one descriptor from its first volume on.
	mustRun(t, jail.Spec{Command: []string{"true"}, Volumes: volume(t.TempDir(), "/data", "")})
	debug.SetGCPercent(-1) // a finalizer would close a leaked file
	descriptors, goroutines, mounts := openDescriptors(), runtime.NumGoroutine(), procFile(os.Getpid(), "mounts")
	t.Cleanup(func() {
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); !errors.Is(err, unix.ECHILD) {
			t.Errorf("a child is left: wait gives %d, %v", pid, err)
		}
		if now := procFile(os.Getpid(), "mounts"); strings.Count(now, os.TempDir()) != strings.Count(mounts, os.TempDir()) {
			t.Errorf("mounts are left:\n%s", now)
		}
		defer func() { t.Logf("descriptors before: %v\nafter: %v", descriptors, openDescriptors()) }()
		testenv.Eventually(t, "descriptors to be closed", func() bool { return len(openDescriptors()) <= len(descriptors) })
		testenv.Eventually(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}

func TestManyGoroutinesLeakNothing(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	silent, writer, err := os.Pipe()
	testenv.Check(t, err)
	t.Cleanup(func() { silent.Close(); writer.Close() })
	forbidLeaks(t)
	dir := t.TempDir()
	cases := []struct {
		spec   jail.Spec
		status jail.Status
	}{
		{jail.Spec{Command: shell("touch out/file"), Stdin: silent, OutputDir: dir + "/out"}, jail.StatusExited},
		{jail.Spec{Command: shell("ls /data"), Volumes: volume(dir, "/data", ""), Audit: t.TempDir() + "/log"}, jail.StatusExited},
		{jail.Spec{Command: shell("sleep 0.02"), Seccomp: jail.Seccomp{TraceDenied: true}, Network: jail.Network{AllowHosts: []string{"a.test"}}}, jail.StatusExited},
		{jail.Spec{Command: shell("kill -SEGV $$"), Stdout: io.Discard, Stderr: io.Discard}, jail.StatusSignaled},
		{jail.Spec{Command: []string{"yes"}, Limits: jail.Limits{Timeout: 20 * time.Millisecond, MaxOutput: 10}}, jail.StatusTimeout},
		{jail.Spec{Command: shell("head -c 40000000 /dev/zero > big; sleep " + uniqueSeconds()), Limits: jail.Limits{Memory: 32 << 20}}, jail.StatusOutOfMemory},
		{jail.Spec{Command: []string{"no-such-program"}}, jail.StatusError},
		{jail.Spec{Command: []string{"true"}, Dir: "/etc/passwd", Network: jail.Network{AllowHosts: []string{"a.test"}}}, jail.StatusError},
	}
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			runtime.LockOSThread() // so that the thread ends with the goroutine
			for i := range 6 {
				c, word := cases[(worker+i)%len(cases)], fmt.Sprint(worker, "-", i)
				if c.spec.OutputDir != "" {
					c.spec.OutputDir += word
				}
				if result, _ := jail.Run(t.Context(), patient(c.spec)); result.Status != c.status {
					t.Errorf("want %s from %q, got %s", c.status, c.spec.Command, describe(result))
				}
				if result, _ := jail.Run(t.Context(), patient(jail.Spec{Command: []string{"cat"}, Stdin: strings.NewReader(word)})); result.Stdout != word {
					t.Errorf("want %s, got %s", word, describe(result))
				}
			}
		})
	}
	group.Wait()
}

// instants are spread from before a run's start to after it, on this machine as it is now.
func instants(t *testing.T, count int) (all []time.Duration) {
	begun := time.Now()
	mustRun(t, jail.Spec{Command: []string{"true"}})
	for i, length := 0, time.Since(begun); i < count; i++ {
		all = append(all, 2*length*time.Duration(i)/time.Duration(count))
	}
	return all
}

func TestCancelAtAnyInstant(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	forbidLeaks(t)
	seconds := uniqueSeconds()
	spec := patient(jail.Spec{
		Command: []string{"sleep", seconds}, Volumes: volume(t.TempDir(), "/data", ""),
		Seccomp: jail.Seccomp{TraceDenied: true}, Network: jail.Network{AllowHosts: []string{"a.test"}},
	})
	for _, delay := range instants(t, 60) {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		result, err := jail.Run(ctx, spec)
		cancel()
		if wantEnd(t, result, jail.StatusCanceled, 137); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %v: %v", delay, err)
		}
	}
	if left := processesWith(seconds); len(left) > 0 {
		t.Errorf("processes %v are left", left)
	}
}

func TestJailOutlivesTheThreadThatStartedIt(t *testing.T) {
	t.Parallel()
	stdin, typed := io.Pipe()
	started := make(chan *jail.Process)
	var thread int
	go func() {
		runtime.LockOSThread()
		thread = unix.Gettid()
		process, _ := jail.Start(t.Context(), patient(jail.Spec{Command: shell("cat; echo alive"), Stdin: stdin}))
		started <- process
	}()
	process := <-started
	if process == nil {
		t.Fatal("it did not start")
	}
	testenv.Eventually(t, "the thread to end", func() bool { return thread == os.Getpid() || !pathExists(fmt.Sprint("/proc/self/task/", thread)) })
	typed.Close()
	wantOutput(t, mustWait(t, process), "alive\n")
}

// cgroupsOf lists the directories of a jailed process's cgroups.
func cgroupsOf(t *testing.T, pid int) (dirs []string) {
	own := strings.Split(procFile(os.Getpid(), "cgroup"), "\n")
	for i, line := range strings.Split(procFile(pid, "cgroup"), "\n") {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && line != own[i] {
			dir := path.Join("/sys/fs/cgroup", fields[1], fields[2])
			if !strings.HasPrefix(path.Base(dir), "gojail") || !pathExists(dir) {
				t.Fatalf("the jail's cgroup is %s", dir)
			}
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func TestCgroupsHaveNoSwapAndAreRemoved(t *testing.T) {
	t.Parallel()
	seconds := uniqueSeconds()
	process := mustStart(t, jail.Spec{Command: []string{"sleep", seconds}})
	dirs := cgroupsOf(t, awaitSleeper(t, seconds))
	for _, dir := range dirs {
		for file, want := range map[string]string{"memory.memsw.limit_in_bytes": "268435456\n", "memory.swap.max": "0\n", "memory.oom.group": "1\n"} {
			if pathExists(dir, file) && testenv.Content(t, dir, file) != want {
				t.Errorf("%s is %s", file, testenv.Content(t, dir, file))
			}
		}
	}
	testenv.Check(t, process.Signal(os.Kill))
	if enforced := mustWait(t, process).EnforcedBy; len(dirs) == 0 && strings.HasPrefix(enforced.Memory, "cgroup") {
		t.Errorf("%+v, but the program was in no cgroup of its own", enforced)
	}
	for _, dir := range dirs {
		if pathExists(dir) {
			t.Errorf("%s is left", dir)
		}
	}
}

// A supervisor is a process group on the host: a child of the test, with the command if that runs one.
type supervisor struct {
	group  int
	output *liveOutput
}

func (s supervisor) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()
	testenv.Check(t, syscall.Kill(-s.group, signal))
}

// superviseSleep is the child's part: it runs `sleep` in a jail, and prints its status.
func superviseSleep(t *testing.T, via route, timeout time.Duration) {
	run := via.open(t, jail.Spec{Limits: jail.Limits{Timeout: timeout}})
	fmt.Println("starting")
	fmt.Println("status", run(`os.execvp("sleep", ["sleep", "`+os.Getenv("SLEEP")+`"])`).Status)
}

// startSupervisor runs the test in a child, and returns once that is about to start its jail.
func startSupervisor(t *testing.T, via route, seconds string) supervisor {
	via.prepareForChildren(t)
	child, output := testenv.Child(t), &liveOutput{}
	child.Env, child.Stdout = append(child.Env, "SLEEP="+seconds, "TMPDIR="+t.TempDir()), output
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	testenv.Check(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	deadline := time.Now().Add(testenv.Patience())
	for !strings.Contains(output.String(), "starting") && time.Now().Before(deadline) {
		time.Sleep(100 * time.Microsecond)
	}
	return supervisor{child.Process.Pid, output}
}

func TestKilledSupervisorLeavesNothing(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		if testenv.IsChild(t) {
			superviseSleep(t, via, jail.NoTimeout)
			return
		}
		seconds := uniqueSeconds()
		first := startSupervisor(t, via, seconds)
		dirs := cgroupsOf(t, awaitSleeper(t, seconds))
		t.Log(testenv.Reached)
		first.signal(t, syscall.SIGKILL)
		if via == coldRoute { // test/soak does the same to the others
			for _, delay := range instants(t, 10) {
				next := startSupervisor(t, via, seconds)
				time.Sleep(delay)
				next.signal(t, syscall.SIGKILL)
			}
		}
		testenv.Eventually(t, "the programs to end", func() bool { return len(processesWith(seconds)) == 0 })
		testenv.Eventually(t, "a later run to remove the cgroups", func() bool {
			mustRun(t, jail.Spec{Command: []string{"true"}})
			return !slices.ContainsFunc(dirs, func(dir string) bool { return pathExists(dir) })
		})
	}, gvisorRoute, microvmRoute) // whose processes the host does not see
}

func TestDeadlineHoldsWhileTheSupervisorIsStopped(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		if testenv.IsChild(t) {
			superviseSleep(t, via, testenv.Stretch(3*time.Second))
			return
		}
		seconds := uniqueSeconds()
		stopped := startSupervisor(t, via, seconds)
		program := awaitSleeper(t, seconds)
		t.Log(testenv.Reached)
		stopped.signal(t, syscall.SIGSTOP)
		testenv.Eventually(t, "the program to be killed", func() bool { return procFile(program, "cmdline") == "" })
		stopped.signal(t, syscall.SIGCONT)
		stopped.output.await(t, "status timeout")
		stopped.output.await(t, "PASS")
	}, gvisorRoute, microvmRoute, stepRoute) // which is paused instead: see TestStepsTimeoutHoldsWhileTheSupervisorIsStopped
}
