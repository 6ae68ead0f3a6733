package jail_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// callersSecret is in the environment of the tests, and must be in no jail's.
const callersSecret = "GOJAIL_TEST_SECRET"

// testHome lasts as long as this process.
var testHome string

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "jail-test")
	if err != nil {
		panic(err)
	}
	testHome = home
	defer os.RemoveAll(home)
	for name, value := range map[string]string{"XDG_STATE_HOME": home + "/state", "XDG_DATA_HOME": home + "/data", callersSecret: "hunter2"} {
		os.Setenv(name, value)
	}
	// A careless embedder's descriptor, which every child inherits.
	if _, err := unix.Open(home, unix.O_RDONLY, 0); err != nil {
		panic(err)
	}
	m.Run()
}

// patient gives a Spec that has no timeout one that a loaded machine will not reach.
func patient(spec jail.Spec) jail.Spec {
	spec.Limits.Timeout = cmp.Or(spec.Limits.Timeout, testenv.Patience())
	return spec
}

// mustRun runs a program that must start.
func mustRun(t *testing.T, spec jail.Spec) jail.Result {
	t.Helper()
	result, err := jail.Run(t.Context(), patient(spec))
	mustHaveRun(t, err)
	return result
}

func mustHaveRun(t *testing.T, err error) {
	t.Helper()
	if err != nil && strings.Contains(err.Error(), "cannot be ID-mapped") {
		t.Skipf("root cannot have writable volumes here: %v", err)
	}
	testenv.Check(t, err)
}

func shell(script string) []string { return []string{"/bin/sh", "-ec", script} }

func describe(result jail.Result) string {
	result.Stdout = result.Stdout[:min(len(result.Stdout), 2000)]
	text, _ := json.Marshal(result)
	return fmt.Sprintf("%.3000s\n%.3000s", text, result.Stderr)
}

func wantEnd(t *testing.T, result jail.Result, status jail.Status, exitCode int) {
	t.Helper()
	if result.Status != status || result.ExitCode != exitCode {
		t.Fatalf("want %s with exit code %d, got %s", status, exitCode, describe(result))
	}
}

// wantOutput expects a clean exit with exactly this on stdout.
func wantOutput(t *testing.T, result jail.Result, stdout string) {
	t.Helper()
	if wantEnd(t, result, jail.StatusExited, 0); result.Stdout != stdout {
		t.Fatalf("want the output %q, got %s", stdout, describe(result))
	}
}

func mentions(lines []string, text string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}

func wantHint(t *testing.T, result jail.Result, text string) {
	t.Helper()
	if !mentions(result.Hints, text) {
		t.Errorf("want a hint with %q, got %s", text, describe(result))
	}
}

// uniqueSeconds is an argument for sleep by which its process can be found. Should that
// outlive its jail, it ends by itself.
func uniqueSeconds() string {
	return fmt.Sprintf("%d.%09d", int(3*testenv.Patience().Seconds()), rand.IntN(1e9))
}

// processesWith lists the host's processes that have the argument.
func processesWith(argument string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if cmdline, _ := os.ReadFile(file); slices.Contains(strings.Split(string(cmdline), "\x00"), argument) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// wantError expects an error of type E that says each of the phrases.
func wantError[E error](t *testing.T, err error, phrases ...string) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("want a %T, got %T: %.500v", typed, err, err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q in the error: %.500v", phrase, err)
		}
	}
	return typed
}

// A liveOutput is a writer that can be read while a program writes to it.
type liveOutput struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (o *liveOutput) Write(chunk []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.Write(chunk)
}

func (o *liveOutput) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.String()
}

func (o *liveOutput) await(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the output "+text, func() bool { return strings.Contains(o.String(), text) })
}

func mustStart(t *testing.T, spec jail.Spec) *jail.Process {
	t.Helper()
	process, err := jail.Start(t.Context(), patient(spec))
	mustHaveRun(t, err)
	t.Cleanup(func() { _, _ = process.Wait() }) // the test's context has been canceled by then
	return process
}

func mustWait(t *testing.T, process *jail.Process) jail.Result {
	t.Helper()
	result, err := process.Wait()
	testenv.Check(t, err)
	return result
}

// awaitSleeper returns the host's pid for `sleep seconds`, once that runs.
func awaitSleeper(t *testing.T, seconds string) (pid int) {
	t.Helper()
	testenv.Eventually(t, "the program to start", func() bool {
		for _, pid = range processesWith(seconds) {
			if strings.HasPrefix(procFile(pid, "comm"), "sleep") {
				return true
			}
		}
		return false
	})
	return pid
}

// procFile is empty once the process is gone.
func procFile(pid int, name string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(content)
}

func pathExists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

func volume(host, target string, mode jail.Mode) []jail.Volume {
	return []jail.Volume{{Host: host, Jail: target, Mode: mode}}
}
