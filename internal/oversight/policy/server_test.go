package policy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheServerHasNoAddressAndLeavesNoFile(t *testing.T) {
	path := write(t, trustedOnly)
	temporary := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	abandoned, starting := filepath.Join(temporary, directoryPrefix+"1"), filepath.Join(temporary, directoryPrefix+"2")
	for _, directory := range []string{abandoned, starting} {
		if err := os.MkdirAll(directory, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chtimes(abandoned, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", temporary)
	t.Setenv("OPA_RUN_DIAGNOSTIC_ADDR", "127.0.0.1:0")
	engine := open(t, path)
	expect(t, engine, agent("trusted"), "true")
	if left, _ := filepath.Glob(temporary + "/*"); len(left) != 1 || left[0] != starting {
		t.Errorf("left %v", left)
	}
	pid := serverOf(engine).process.Process.Pid
	unixSockets, _ := os.ReadFile("/proc/net/unix")
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		link, _ := os.Readlink(descriptor)
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(link, "]"), "socket:[")
		if _, err := os.Readlink(descriptor); err == nil && isSocket && !strings.Contains(string(unixSockets), " "+inode+" /proc/self/fd/3/") {
			t.Errorf("OPA holds another socket, %s", link)
		}
	}
	engine.Close()
	expect(t, engine, agent("trusted"), "opa ended")
}

func TestTheServerOutlivesTheThreadThatOpenedIt(t *testing.T) {
	path := write(t, trustedOnly)
	var engine *Engine
	var err error
	var threads sync.WaitGroup
	threads.Go(func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		engine, err = Open(t.Context(), path)
	})
	if threads.Wait(); err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	for range 20 {
		threads.Go(runtime.LockOSThread)
		expect(t, engine, agent("trusted"), "true")
	}
	threads.Wait()
}

func TestTheServerDiesWithAKilledParent(t *testing.T) {
	const variable = "GOJAIL_TEST_POLICY"
	if path := os.Getenv(variable); path != "" {
		fmt.Println(serverOf(open(t, path)).process.Process.Pid)
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	temporary := t.TempDir()
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), variable+"="+write(t, trustedOnly), "TMPDIR="+temporary)
	_, _ = parent.StdinPipe()
	output, _ := parent.StdoutPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	var pid int
	if _, err := fmt.Fscan(bufio.NewReader(output), &pid); err != nil {
		t.Fatal(err)
	}
	opa, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(opa)
	_ = parent.Process.Kill()
	_ = parent.Wait()
	ended, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(opa), Events: unix.POLLIN}}, 10_000)
	}
	if ended != 1 {
		_ = unix.PidfdSendSignal(opa, unix.SIGKILL, nil, 0)
		t.Error("OPA lived on")
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestAnOPAThatDoesNotStartIsReported(t *testing.T) {
	path, bin := write(t, trustedOnly), t.TempDir()
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	for script, want := range map[string]string{"echo broken >&2; exit 3": "opa ended (exit status 3) broken", "exec sleep 60": "deadline"} {
		if err := os.WriteFile(bin+"/opa", []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if _, err := Open(ctx, path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", script, err)
		}
		cancel()
	}
}
