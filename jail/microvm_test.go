package jail_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// With GOJAIL_TEST_MICROVM, the tests of walls and limits take that route too. Here is what it does in its own way. A boot takes
// seconds, so each test asks much of one guest. internal/sandbox/microvm has the guests that misbehave.

func inMicroVM(t *testing.T, spec jail.Spec) jail.Spec {
	t.Helper()
	spec.Isolation, spec.Accel, spec.Kernel = "microvm", "tcg", testenv.Kernel(t)
	return spec
}

// monitorsOf lists the QEMUs whose guests have a volume.
func monitorsOf(source string) []int {
	return slices.DeleteFunc(processesWith("-no-user-config"), func(pid int) bool {
		return !strings.Contains(procFile(pid, "mountinfo"), source+" ")
	})
}

func TestMicroVMRefusesByName(t *testing.T) {
	usual, other := inMicroVM(t, jail.Spec{Command: []string{"true"}}), testenv.Tree(t, map[string]string{"text": "no kernel"})
	for want, change := range map[string]func(*jail.Spec){
		"add --isolation microvm": func(s *jail.Spec) { s.Isolation = "" },
		"use kvm or tcg":          func(s *jail.Spec) { s.Accel = "hvf" },
		"no such file":            func(s *jail.Spec) { s.Kernel = "/missing" },
		"not a regular file":      func(s *jail.Spec) { s.Kernel = other },
		"is not a Linux kernel":   func(s *jail.Spec) { s.Kernel = other + "/text" },
	} {
		spec := usual
		change(&spec)
		result, _ := jail.Run(t.Context(), spec)
		if wantEnd(t, result, jail.StatusError, 125); !strings.Contains(result.Message, want) {
			t.Errorf("want %q, got %s", want, describe(result))
		}
	}
	t.Setenv("PATH", other)
	usual.Kernel = "/missing"
	_, err := jail.Run(t.Context(), usual)
	_ = wantError[*jail.SpecError](t, err, "apt install qemu-system-x86", "It also cannot read --kernel")
}

// A slowWriter is a reader of the program's output that lags behind.
type slowWriter struct{ bytes.Buffer }

func (w *slowWriter) Write(chunk []byte) (int, error) {
	time.Sleep(5 * time.Millisecond)
	return w.Buffer.Write(chunk)
}

func TestMicroVMStreamsAndFiles(t *testing.T) {
	t.Parallel()
	sent, received, output := make([]byte, 3<<20), &slowWriter{}, t.TempDir()
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	tree := testenv.Tree(t, map[string]string{"etc/motd": "the tree's\n", "etc/passwd": "covered\n"})
	installBusybox(t, tree)
	result := mustRun(t, inMicroVM(t, jail.Spec{
		RootFS: tree, Stdin: io.MultiReader(bytes.NewReader(sent)), Stdout: received, OutputDir: output, Files: map[string][]byte{"in/a": []byte("given\n")},
		Command: []string{"sh", "-ec", `mkdir -p out/empty out/d; cat in/a /etc/motd > "out/d/$0"; chmod +x out/d/*; ln -s /etc out/link
			cat /proc/sys/kernel/random/boot_id >&2; cat`, "\xff"},
	}))
	wantEnd(t, result, jail.StatusExited, 0)
	if !bytes.Equal(received.Bytes(), sent) || len(result.Stderr) != 37 || result.Stderr == testenv.Content(t, "/proc/sys/kernel/random/boot_id") {
		t.Errorf("%d of %d bytes came back: %s", received.Len(), len(sent), describe(result))
	}
	info, err := os.Stat(output + "/d/\xff")
	if testenv.Check(t, err); testenv.Content(t, output, "d/\xff") != "given\nthe tree's\n" || info.Mode()&0o100 == 0 || !pathExists(output, "empty") {
		t.Errorf("got %s", testenv.Snapshot(t, output))
	}
	if !mentions(result.Warnings, "left out /tmp/out/link") || !mentions(result.Warnings, "--accel tcg") {
		t.Errorf("got %s", describe(result))
	}
}

func TestMicroVMIsAWholeWorkspace(t *testing.T) {
	t.Parallel()
	project, shared, site := testenv.Tree(t, map[string]string{"old": "old\n", "kept": "a\n"}), t.TempDir(), newSite(t)
	spec := site.spec
	spec.Volumes = slices.Concat(spec.Volumes, volume(project, "/work", jail.CopyOnWrite), volume(shared, "/shared", jail.ReadWrite))
	spec.Dir, spec.Ports, spec.Limits.Memory, spec.Seccomp.TraceDenied = "/work", []jail.Port{{Jail: 8000}}, 96<<20, true
	spec.Tmpfs = []jail.Tmpfs{{Path: "/tmp", Size: 80 << 20}}
	session := openWorkspace(t, inMicroVM(t, spec))
	wantValue(t, session, "kept = 42; kept", "42")

	edit := submit(t, session, jail.Job{
		Command: shell("rm old; /tmp/edit; echo out > /tmp/out/a; echo there > /shared/a"), Diff: true, Fetch: []string{"kept"},
		Files: map[string][]byte{"/tmp/edit": []byte("#!/bin/sh\necho b >> kept\n")}, Executables: []string{"/tmp/edit"},
	})
	wantOutput(t, edit, "")
	hostsShell(t, project, edit.Patches["/work"], "git apply --check")
	if len(edit.Changes) != 2 || !strings.Contains(edit.Patches["/work"], "\n+b\n") || len(edit.Files) != 2 || string(edit.Files[1].Content) != "a\nb\n" ||
		testenv.Content(t, shared, "a") != "there\n" || testenv.Content(t, project, "kept") != "a\n" {
		t.Errorf("got %s", describe(edit))
	}
	testenv.Check(t, os.WriteFile(shared+"/a", []byte("changed by the host\n"), 0o644))
	again := submit(t, session, step("cat /shared/a; yes | head -1; unshare -U true || true"))
	if wantOutput(t, again, "changed by the host\ny\n"); len(again.Files) != 0 || !slices.Contains(again.DeniedSyscalls, "unshare") {
		t.Errorf("got %s", describe(again))
	}

	wantPrinted(t, session, "curl -s https://api.ok.test:$PORT/; ! curl -s https://other.ok.test:$PORT/", "pong")
	ctx, cancel := context.WithCancel(t.Context())
	server := inBackground(ctx, t, session, jail.Job{Command: shouter("127.0.0.1", 8000)})
	testenv.Eventually(t, "the server", func() bool { answer, _ := say(server.Ports()[8000], "a"); return answer == "A" })
	wantShouted(t, server.Ports()[8000])
	cancel()
	ended, _ := server.Wait()
	wantEnd(t, ended, jail.StatusCanceled, 137)

	short := jail.Limits{Timeout: time.Second}
	wantEnd(t, submit(t, session, jail.Job{Command: shell("sleep 100"), Limits: short}), jail.StatusTimeout, 124)
	wantEnd(t, submit(t, session, jail.Job{Code: "while True: pass", Limits: short}), jail.StatusTimeout, 124)
	wantEnd(t, submit(t, session, step("head -c 200000000 /dev/zero | tail")), jail.StatusOutOfMemory, 137)
	if last := submit(t, session, jail.Job{Code: "print('x' * 300000); kept"}); last.Value != "42" || len(last.Stdout) != 300001 {
		t.Errorf("got %d bytes of %s", len(last.Stdout), describe(last))
	}
	_, err := session.Run(t.Context(), jail.Job{Files: map[string][]byte{"/shared/big": make([]byte, 65<<20)}})
	wantRefusal(t, err, "put them in a volume")
	_, err = session.Fork(t.Context())
	wantRefusal(t, err, "microvm cannot honour fork")
}

func TestMicroVMPoolBootsAhead(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	pool := openPool(t, inMicroVM(t, jail.Spec{Volumes: volume(data, "/data", "")}), jail.PoolOptions{Jobs: 1})
	const script = "[ ! -e /tmp/left ]; touch /tmp/left; cat /proc/sys/kernel/random/boot_id"
	first := printed(t, pool, step(script))
	testenv.Eventually(t, "spares", func() bool { return len(monitorsOf(data)) > 1 })
	if printed(t, pool, step(script)) == first {
		t.Error("two jobs had the same guest")
	}
	wantOutput(t, submit(t, pool, jail.Job{Code: "def f(n): return n + 1", Tests: "print(f(1))"}), "2\n")
	if pool.Close(); len(monitorsOf(data)) > 0 {
		t.Error("a guest has outlived its pool")
	}
}

func TestMicroVMThatDiesOrFreezes(t *testing.T) {
	for signal, want := range map[syscall.Signal]jail.Status{syscall.SIGKILL: jail.StatusError, syscall.SIGSTOP: jail.StatusTimeout} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			process := mustStart(t, inMicroVM(t, jail.Spec{
				Command: []string{"sleep", "100"}, Volumes: volume(data, "/data", ""), Limits: jail.Limits{Timeout: 3 * time.Second},
			}))
			qemu, ended := monitorsOf(data)[0], make(chan jail.Result, 1)
			found, err := os.FindProcess(qemu)
			testenv.Check(t, err)
			go func() {
				for found.Signal(signal) == nil { // gojail continues one that is stopped
					time.Sleep(time.Millisecond)
				}
				result, _ := process.Wait()
				ended <- result
			}()
			if result := <-ended; result.Status != want {
				t.Errorf("got %s", describe(result))
			}
		})
	}
}

func TestMicroVMLeavesNothing(t *testing.T) {
	spec := inMicroVM(t, jail.Spec{Command: []string{"sleep", "100"}, Network: jail.Network{AllowHosts: []string{"a.test"}}})
	if !testenv.InChild(t, nil) {
		return
	}
	forbidLeaks(t)
	for _, delay := range []time.Duration{time.Millisecond, 60 * time.Millisecond, 500 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		result, _ := jail.Run(ctx, spec)
		cancel()
		wantEnd(t, result, jail.StatusCanceled, 137)
	}
	process := mustStart(t, spec)
	testenv.Check(t, process.Signal(syscall.SIGTERM))
	wantEnd(t, mustWait(t, process), jail.StatusSignaled, 143)
}

func TestMicroVMIsPausedAndEndedWithoutItsSupervisor(t *testing.T) {
	t.Parallel()
	spec := inMicroVM(t, jail.Spec{Command: shell("echo running; sleep 100"), Stdout: os.Stdout, Limits: jail.Limits{Timeout: 3 * time.Second}})
	if testenv.IsChild(t) {
		spec.Volumes = volume(os.Getenv("MARKER"), "/data", "")
		mustRun(t, spec)
		return
	}
	data, child, output := t.TempDir(), testenv.Child(t), &liveOutput{}
	child.Env, child.Stdout = append(child.Env, "MARKER="+data, "TMPDIR="+t.TempDir()), output
	testenv.Check(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	output.await(t, "running")
	testenv.Check(t, child.Process.Signal(syscall.SIGSTOP))
	qemu := monitorsOf(data)[0]
	t.Log(testenv.Reached)
	testenv.Eventually(t, "the guest to be paused", func() bool { return strings.Contains(procFile(qemu, "status"), "\nState:\tT") })
	testenv.Check(t, child.Process.Kill())
	testenv.Eventually(t, fmt.Sprint("process ", qemu, " to end"), func() bool { return len(monitorsOf(data)) == 0 })
}

// The lean build has to find the full one in the guest too.
func TestMicroVMFromTheCommand(t *testing.T) {
	t.Parallel()
	flags := []string{"--isolation", "microvm", "--accel", "tcg", "--kernel", testenv.Kernel(t), "-l", "bash"}
	result, err := evalCommand(t.Context(), mustShip(t), flags, "echo ran")
	testenv.Check(t, err)
	wantOutput(t, result, "ran\n")
}
