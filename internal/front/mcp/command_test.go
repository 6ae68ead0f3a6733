package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

// A wire is a client that can misbehave, and speaks the protocol's older handshake.
type wire struct {
	server  *exec.Cmd
	in      io.WriteCloser
	out     io.ReadCloser
	replies *bufio.Reader
}

func dial(t *testing.T, flags ...string) *wire {
	t.Helper()
	w := &wire{server: serverCommand(t, flags...)}
	w.server.Stderr = t.Output()
	w.in, _ = w.server.StdinPipe()
	w.out, _ = w.server.StdoutPipe()
	w.replies = bufio.NewReader(w.out)
	testenv.Check(t, w.server.Start())
	watchdog := time.AfterFunc(testenv.Patience(), func() { _ = w.server.Process.Kill() })
	t.Cleanup(func() {
		w.in.Close()
		_ = w.server.Wait()
		watchdog.Stop()
	})
	wantPhrases(t, w.ask(`{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}`),
		`"protocolVersion":"2025-06-18"`, `"capabilities":{"tools":{}}`)
	fmt.Fprintln(w.in, `{"jsonrpc": "2.0", "method": "notifications/initialized"}`)
	return w
}

func (w *wire) ask(line string) string {
	fmt.Fprintln(w.in, line)
	reply, _ := w.replies.ReadString('\n')
	return reply
}

func runCodeLine(id int, code, session string) string {
	line, _ := json.Marshal(object{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": object{"name": "run_code", "arguments": object{"code": code, "session": session}}})
	return string(line)
}

// belongings lists the /proc directories of a server's children, and the cgroups that it holds locked.
func belongings(pid int) (paths []string) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range statuses {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			paths = append(paths, filepath.Dir(file))
		}
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "/sys/fs/cgroup/") && strings.HasPrefix(filepath.Base(target), "gojail-") {
			paths = append(paths, target)
		}
	}
	return paths
}

func TestNothingOutlivesTheServer(t *testing.T) {
	stall := func(w *wire) { // more replies than a pipe holds
		for id := range 30 {
			fmt.Fprintf(w.in, `{"jsonrpc": "2.0", "id": %d, "method": "tools/list"}`+"\n", 100+id)
		}
		_, _ = w.replies.Peek(1)
	}
	for name, test := range map[string]struct {
		end      func(*wire)
		exitCode int
	}{
		"stdin closes":             {func(w *wire) { w.in.Close() }, 0},
		"stdin closes, unread":     {func(w *wire) { stall(w); w.in.Close() }, 0},
		"SIGTERM":                  {func(w *wire) { _ = w.server.Process.Signal(syscall.SIGTERM) }, 143},
		"SIGTERM, unread":          {func(w *wire) { stall(w); _ = w.server.Process.Signal(syscall.SIGTERM) }, 143},
		"a reply cannot be passed": {func(w *wire) { w.out.Close(); w.ask(`{"jsonrpc": "2.0", "id": 9, "method": "ping"}`) }, exitFailure},
	} {
		t.Run(name, func(t *testing.T) {
			w := dial(t, "--timeout", "0")
			sleepers := []sleeper{newSleeper(), newSleeper()}
			for i, session := range []string{"", "s"} {
				fmt.Fprintln(w.in, runCodeLine(i+1, sleepers[i].code(), session))
				testenv.Eventually(t, "the run to start", sleepers[i].running)
			}
			paths := belongings(w.server.Process.Pid)
			if len(paths) == 0 {
				t.Fatal("found none of the server's jails")
			}
			test.end(w)
			if _ = w.server.Wait(); w.server.ProcessState.ExitCode() != test.exitCode {
				t.Errorf("want exit code %d, got %v", test.exitCode, w.server.ProcessState)
			}
			if sleepers[0].running() || sleepers[1].running() {
				t.Error("a program is still running")
			}
			for _, path := range paths {
				if _, err := os.Stat(path); err == nil {
					t.Errorf("%s is left", path)
				}
			}
		})
	}
}

func TestABadLineLosesNoSession(t *testing.T) {
	w := dial(t)
	w.ask(runCodeLine(1, "x = 6", "s"))
	for line, phrase := range map[string]string{
		`{"jsonrpc": "2.0", "id": 2`:                      `"code":-32700`,
		`{"id": "mine", "method": "ping"}`:                `"id":"mine"`,
		`[{"jsonrpc": "2.0", "id": 2, "method": "ping"}]`: `"code":-32600`,
		`null`: `"code":-32600`,
		`{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "absent"}}`: `"code":-32602`,
	} {
		wantPhrases(t, w.ask(line), phrase)
	}
	wantPhrases(t, w.ask("\r\n "+runCodeLine(3, "x * 7", "s")+" \r"), `"value":"42"`)
}

func TestBadUsage(t *testing.T) {
	for phrase, flags := range map[string][]string{
		"did you mean --memory": {"--memroy", "1g"},
		"only flags":            {"python"},
		"--memory":              {"-m", "plenty"},
		"no_such_module":        {"--preload", "no_such_module"},
	} {
		var stderr strings.Builder
		server := serverCommand(t, flags...)
		server.Stderr = &stderr
		if stdout, _ := server.Output(); server.ProcessState.ExitCode() != exitFailure || len(stdout) > 0 {
			t.Errorf("%v: got %v and %q", flags, server.ProcessState, stdout)
		}
		wantPhrases(t, stderr.String(), phrase)
	}
	help, err := serverCommand(t, "--help").Output()
	testenv.Check(t, err)
	wantPhrases(t, string(help), "gojail mcp [flags]", "--max-sessions")
}
