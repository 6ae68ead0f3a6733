package jail_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// openWorkspace returns a session that has run nothing.
func openWorkspace(t *testing.T, spec jail.Spec) *jail.Session {
	t.Helper()
	testenv.Program(t, "python3")
	session, err := jail.NewSession(t.Context(), patient(spec))
	mustHaveRun(t, err)
	t.Cleanup(session.Close)
	return session
}

func step(script string) jail.Job { return jail.Job{Command: shell(script)} }

func wantPrinted(t *testing.T, to runner, script, stdout string) {
	t.Helper()
	wantOutput(t, submit(t, to, step(script)), stdout)
}

func inBackground(ctx context.Context, t *testing.T, session *jail.Session, job jail.Job) *jail.Process {
	t.Helper()
	job.Background = true
	process, err := session.Start(ctx, job)
	mustHaveRun(t, err)
	return process
}

func isRunning(seconds string) bool { return len(processesWith(seconds)) > 0 }

func TestWorkspaceRunsEveryLanguageOnTheSameFiles(t *testing.T) {
	t.Parallel()
	session := openWorkspace(t, jail.Spec{})
	submit(t, session, jail.Job{Command: shell("mkdir d; cd d; echo 6 > n; export OWN=1"), Env: []string{"KEPT=7"}})
	wantPrinted(t, session, "echo $PWD $KEPT $OWN", "/tmp 7\n")
	wantOutput(t, submit(t, session, jail.Job{Code: "cat n -", Language: "bash", Dir: "d", Stdin: []byte("in")}), "6\nin")
	wantOutput(t, submit(t, session, jail.Job{Code: "import os; print(open('n').read(1), os.environ['KEPT'])", Dir: "/tmp/d"}), "6 7\n")
	wantValue(t, session, "os.getcwd()", "'/tmp'")
	if !testing.Short() {
		testenv.Program(t, "node")
		wantOutput(t, submit(t, session, jail.Job{Code: "console.log(require('fs').readFileSync('d/n') * 7)", Language: "js"}), "42\n")
	}
	wantPrinted(t, session, "ls", "d\nout\n")
	for job, want := range map[*jail.Job]string{
		{Command: []string{"no-such-program"}}:        "not found",
		{Command: []string{"true"}, Dir: "/tmp/none"}: "/tmp/none",
	} {
		if _, err := session.Run(t.Context(), *job); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", job, err)
		}
	}
	wantPrinted(t, session, "cat d/n", "6\n")
	if result := submit(t, session, jail.Job{Code: "open('cat')"}); len(result.Hints) > 0 {
		t.Errorf("cat is on the jail's PATH: %q", result.Hints)
	}
}

// Whatever ends a step, the bystanders are there afterwards: the larger ones too.
func TestWorkspaceStepsFailAlone(t *testing.T) {
	t.Parallel()
	const hoard = "import time; x = b'x' * (%d << 20); print(flush=True); time.sleep(%s)"
	session := openWorkspace(t, jail.Spec{Limits: jail.Limits{Memory: 128 << 20}})
	server, left, pythons := uniqueSeconds(), uniqueSeconds(), uniqueSeconds()
	var output liveOutput
	inBackground(t.Context(), t, session, jail.Job{Command: []string{"python3", "-c", fmt.Sprintf(hoard, 64, server), server}, Stdout: &output})
	output.await(t, "\n")
	wantPrinted(t, session, "echo kept > file; setsid sleep "+left+" & echo done", "done\n")
	wantValue(t, session, "import subprocess; kept = 42; server = subprocess.Popen(['sleep', '"+pythons+"'])", "")

	own, brief := uniqueSeconds(), testenv.Stretch(200*time.Millisecond)
	tree := fmt.Sprintf("(setsid sleep %s &); echo; ", own)
	inPython := fmt.Sprintf("import os, time; os.system(%q); ", tree)
	for _, test := range []struct {
		job    jail.Job
		status jail.Status
	}{
		{jail.Job{Command: shell(tree + "sleep " + own), Limits: jail.Limits{Timeout: brief}}, jail.StatusTimeout},
		{jail.Job{Command: shell(tree + "ulimit -t 60; while :; do :; done"), Limits: jail.Limits{CPUTime: brief}}, jail.StatusCPULimit},
		{jail.Job{Command: shell(tree + "sleep " + own)}, jail.StatusCanceled},
		{jail.Job{Command: shell(tree + `exec python3 -c "` + fmt.Sprintf(hoard, 80, own) + `"`)}, jail.StatusOutOfMemory},
		{jail.Job{Code: inPython + "time.sleep(" + own + ")", Limits: jail.Limits{Timeout: brief}}, jail.StatusTimeout},
		{jail.Job{Code: inPython + "time.sleep(" + own + ")"}, jail.StatusCanceled},
		{jail.Job{Code: inPython + fmt.Sprintf(hoard, 80, own)}, jail.StatusOutOfMemory},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := submitAsync(ctx, session, test.job)
		if test.status == jail.StatusCanceled {
			awaitSleeper(t, own)
			cancel()
		}
		result := (<-ended).Result
		if cancel(); result.Status != test.status {
			t.Fatalf("%+v: want %s, got %s", test.job, test.status, describe(result))
		}
		testenv.Eventually(t, "the step's own processes to end", func() bool { return !isRunning(own) })
		if test.job.Code != "" && test.status == jail.StatusOutOfMemory {
			wantStateLost(t, session, result)
		} else {
			wantStateKept(t, session, result)
		}
		if wantPrinted(t, session, "cat file", "kept\n"); !isRunning(server) || !isRunning(left) || !isRunning(pythons) {
			t.Fatalf("%+v took others with it: %v, %v, %v", test.job, isRunning(server), isRunning(left), isRunning(pythons))
		}
	}
	if session.Close(); isRunning(server) || isRunning(left) || isRunning(pythons) {
		t.Error("something has outlived the session")
	}
}

func TestWorkspaceLimitsBoundAllStepsTogether(t *testing.T) {
	t.Parallel()
	session := openWorkspace(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20, Pids: 8}})
	seconds := uniqueSeconds()
	for range 12 {
		_, _ = session.Run(t.Context(), step("sleep "+seconds+" &"))
	}
	if count := len(processesWith(seconds)); count > 8 || count < 4 {
		t.Errorf("%d processes run under a limit of 8", count)
	}

	session = openWorkspace(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20}})
	hoard := jail.Job{Command: []string{"python3", "-c", "import time; x = b'x' * (30 << 20); time.sleep(" + seconds + ")"}}
	ends := make(chan jail.Result, 3)
	for range cap(ends) {
		hoard.Limits.Timeout = testenv.Patience()
		process := inBackground(t.Context(), t, session, hoard)
		go func() {
			result, _ := process.Wait()
			ends <- result
		}()
	}
	wantEnd(t, <-ends, jail.StatusOutOfMemory, 137)
}

func TestWorkspaceOutlivesAFullMemory(t *testing.T) {
	t.Parallel()
	session := openWorkspace(t, jail.Spec{Limits: jail.Limits{Memory: 32 << 20}})
	first := submit(t, session, step("echo kept > file"))
	if first.EnforcedBy.Memory == "fallback" {
		t.Skip("only a cgroup stops a file as it grows")
	}
	if err := session.WriteFile(t.Context(), "big", make([]byte, 48<<20)); err == nil || !strings.Contains(err.Error(), "memory") {
		t.Errorf("the host wrote past the limit: %v", err)
	}
	for _, tries := range []int{1, 2, 1, 1} {
		for range tries {
			wantEnd(t, submit(t, session, step("head -c 48M /dev/zero >> big")), jail.StatusOutOfMemory, 137)
		}
		wantPrinted(t, session, "[ $(stat -c %s big) -le $((32 << 20)) ]; rm big", "")
	}
	wantPrinted(t, session, "cat file; ls -A", "kept\nfile\nout\n")
}

func TestWorkspaceBackgroundSteps(t *testing.T) {
	t.Parallel()
	timeout := testenv.Stretch(500 * time.Millisecond)
	session := openWorkspace(t, jail.Spec{Limits: jail.Limits{Timeout: timeout}})
	ctx, cancel := context.WithCancel(t.Context())
	forever := step("exec sleep " + uniqueSeconds())
	waiting := inBackground(t.Context(), t, session, step("until [ -e go ]; do sleep 0.02; done; echo went; exit 3"))
	canceled, signaled, closed := inBackground(ctx, t, session, forever), inBackground(t.Context(), t, session, forever), inBackground(t.Context(), t, session, forever)
	forever.Limits.Timeout = 2 * timeout // past the others', had they any
	wantEnd(t, mustWait(t, inBackground(t.Context(), t, session, forever)), jail.StatusTimeout, 124)

	testenv.Check(t, session.WriteFile(t.Context(), "go", nil))
	if result := mustWait(t, waiting); result.ExitCode != 3 || result.Stdout != "went\n" {
		t.Error(describe(result))
	}
	testenv.Check(t, signaled.Signal(syscall.SIGTERM))
	wantEnd(t, mustWait(t, signaled), jail.StatusSignaled, 143)
	cancel()
	if result, err := canceled.Wait(); result.Status != jail.StatusCanceled || !errors.Is(err, context.Canceled) {
		t.Errorf("%v: %s", err, describe(result))
	}
	session.Close()
	if result, _ := closed.Wait(); result.Status != jail.StatusCanceled {
		t.Error(describe(result))
	}
}

func TestWorkspaceLeftoversCanGoOnPrinting(t *testing.T) {
	t.Parallel()
	session := openWorkspace(t, jail.Spec{})
	wantPrinted(t, session, "(until [ -e go ]; do sleep 0.02; done; head -c 1M /dev/zero && touch survived) & echo first", "first\n")
	wantPrinted(t, session, "touch go; until [ -e survived ]; do sleep 0.02; done; echo second", "second\n")
}

func TestWorkspaceStreamsAndNoReaderDelaysADeadline(t *testing.T) {
	t.Parallel()
	for name, to := range map[string]runner{"session": openWorkspace(t, jail.Spec{}), "pool": openPool(t, jail.Spec{}, jail.PoolOptions{})} {
		for _, asCode := range []bool{false, true} {
			job := func(script string) jail.Job {
				if asCode {
					return jail.Job{Code: fmt.Sprintf("import os; os.system(%q);", script)}
				}
				return step(script)
			}
			var stdout, stderr liveOutput
			whole := job("seq 20000; echo e >&2")
			whole.Stdout, whole.Stderr, whole.Limits.MaxOutput = &stdout, &stderr, 100
			if result := submit(t, to, whole); !strings.HasSuffix(stdout.String(), "\n20000\n") || stderr.String() != "e\n" || !result.StdoutTruncated || result.Stderr != "e\n" {
				t.Errorf("%s: %d bytes came live, beside %s", name, len(stdout.String()), describe(result))
			}

			reader, writer := io.Pipe()
			marker := uniqueSeconds()
			flood := job("exec yes " + marker)
			flood.Stdout, flood.Limits.Timeout = writer, testenv.Stretch(time.Second)
			ended := submitAsync(t.Context(), to, flood)
			_, _ = reader.Read(make([]byte, 1))
			testenv.Eventually(t, "the deadline", func() bool { return !isRunning(marker) })
			reader.Close()
			if end := <-ended; end.Status != jail.StatusTimeout {
				t.Errorf("%s: %s", name, describe(end.Result))
			}
			wantPrinted(t, to, "echo next", "next\n")
		}
	}
}

func TestWorkspaceLeaksNothing(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	spec := jail.Spec{Volumes: volume(t.TempDir(), "/work", jail.CopyOnWrite), Dir: "/work", Ports: []jail.Port{{Jail: 8000}}}
	mustRun(t, jail.Spec{Command: []string{"true"}, Ports: spec.Ports}) // the poller has descriptors of its own
	forbidLeaks(t)
	session := openWorkspace(t, spec)
	wantPrinted(t, session, "echo > a", "")
	settled := len(openDescriptors())
	for i := range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*10*time.Microsecond)
		_, _ = session.Run(ctx, jail.Job{Command: shell("sleep 0.01 &"), Files: map[string][]byte{"b": {1}}, Fetch: []string{"a", "none"}, Diff: true})
		_, _ = session.Run(ctx, jail.Job{Command: []string{"sleep", uniqueSeconds()}, Background: true})
		cancel()
		ctx, cancel = context.WithTimeout(t.Context(), time.Duration(i*i)*10*time.Microsecond)
		if fork, err := session.Fork(ctx); err == nil {
			fork.Close()
		}
		cancel()
	}
	testenv.Eventually(t, "the steps' descriptors to be closed", func() bool {
		wantPrinted(t, session, "cat a", "\n")
		return len(openDescriptors()) <= settled
	})
}
