package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/testenv"
)

const succeeds, fails = false, true

func TestRuns(t *testing.T) {
	c := connect(t)
	r := c.want(succeeds, "run_code", object{"language": "python", "code": "print(6 * 7)"}, "status: exited, exit code 0", "--- stdout ---\n42\n")
	if r.Stdout != "42\n" || r.Status != "exited" || r.RunID == "" {
		t.Errorf("got %+v", r.report)
	}
	c.want(succeeds, "run_code", object{"code": "Try this:\n```sh\necho $((6 * 7))\n```\n"}, "\n42\n")
	c.want(succeeds, "run_code", object{"language": " SQL", "code": "select 6 * 7"}, "42")
	c.want(succeeds, "run_code", object{"code": "print('''\n```\nkept\n```''')"}, "```\nkept\n```")
	c.want(succeeds, "run_code", object{"code": "6 * 7"}, "nothing was printed")
	c.want(succeeds, "run_command", object{"command": []string{"cat", "a/b.txt", "-"}, "files": object{"a/b.txt": "file "}, "stdin": "input"}, "file input")
	c.want(succeeds, "run_code", object{"code": "open('/tmp/out/a.csv', 'w').write('x,y')"}, "file: /tmp/out/a.csv (3 B)", "--- /tmp/out/a.csv ---\nx,y")
}

func TestFailuresAreErrorsWithAStructuredResult(t *testing.T) {
	c := connect(t, "--memory", "64m")
	for _, test := range []struct {
		tool           string
		arguments      object
		status, phrase string
	}{
		{"run_code", object{"code": "1 / 0"}, "exited", "ZeroDivisionError"},
		{"run_code", object{"code": "open('/usr/x', 'w')"}, "exited", "hint: only /tmp is writable"},
		{"run_code", object{"code": "b'x' * (200 << 20); import time; x = b'y' * (200 << 20); time.sleep(30)"}, "out_of_memory", "64 MiB"},
		{"run_code", object{"code": newSleeper().code(), "timeout_seconds": 0.1}, "timeout", "hint: this call's timeout_seconds"},
		{"run_code", object{"code": "x", "language": "cobol"}, "error", "use one of python"},
		{"run_code", object{"code": " "}, "error", "no code"},
		{"run_command", object{"command": []string{"ls -l"}}, "error", `["sh", "-c"`},
	} {
		if r := c.want(fails, test.tool, test.arguments, test.phrase); string(r.Status) != test.status {
			t.Errorf("%v: want %s, got %+v", test.arguments, test.status, r.report)
		}
	}
}

// Codex and opencode drop the content of a result that has structured content, and the SDKs'
// clients reject a result without it if the tool has an output schema.
func TestImagesComeWithoutStructuredContent(t *testing.T) {
	const save = `open("/tmp/out/a", "wb").write(b"GIF89a\1\0\1\0\0\0\0\0;")`
	for always, flags := range map[bool][]string{false: nil, true: {"--always-structured"}} {
		c := connect(t, flags...)
		for _, r := range []reply{
			c.want(succeeds, "run_code", object{"code": save}),
			c.want(succeeds, "run_code", object{"code": save, "session": "s"}),
			c.want(fails, "run_code", object{"code": save + "; 1 / 0"}),
			c.want(succeeds, "run_command", object{"command": []string{"python3", "-c", save}}),
		} {
			if len(r.Content) != 2 || (r.StructuredContent != nil) != always {
				t.Errorf("%v: got %+v", flags, r.CallToolResult)
			}
			structured, _ := json.Marshal(cmp.Or(r.StructuredContent, r.Meta[reportKey]))
			wantPhrases(t, string(structured), `"image":1`, `"status":"exited"`)
		}
		for _, name := range []string{"run_code", "run_command"} {
			if schema := c.tool(name).OutputSchema; (schema != nil) != always {
				t.Errorf("%v: %s has the output schema %v", flags, name, schema)
			}
		}
	}
}

func TestNoArgumentWidensTheJail(t *testing.T) {
	c := connect(t)
	for phrase, arguments := range map[string]object{
		"--timeout":       {"timeout_seconds": 2 * testenv.Patience().Seconds()},
		"tighten":         {"timeout_seconds": 1e300},
		"minimum":         {"timeout_seconds": -1e-9}, // which would be jail.NoTimeout
		"timeout_seconds": {"timeout_seconds": 0},
		"volumes":         {"volumes": []string{t.TempDir()}},
		"file name":       {"files": object{"../usr/x": ""}},
	} {
		arguments["code"] = "print('ran')"
		if r := c.want(fails, "run_code", arguments, phrase); r.Stdout != "" {
			t.Errorf("%v ran", arguments)
		}
	}
	c.want(fails, "run_command", object{"command": []string{}}, "minItems")
	c.want(fails, "run_command", nil, "command")
	script := filepath.Join(testenv.Tree(t, map[string]string{"tool": "#!/bin/sh\necho ran\n"}), "tool")
	c.want(fails, "run_command", object{"command": []string{script}}, "exit code 127")
}

func TestSessions(t *testing.T) {
	c := connect(t, "--max-sessions", "2")
	c.want(succeeds, "run_code", object{"code": "x = 6", "session": "a"})
	if r := c.want(succeeds, "run_code", object{"code": "```python\nx * 7\n```", "session": "a"}, "--- value ---\n42"); r.Value != "42" {
		t.Errorf("got %+v", r.report)
	}
	c.want(fails, "run_code", object{"code": "x", "session": "b"}, "NameError")
	c.want(fails, "run_code", object{"code": "1", "session": "c"}, "close one")
	c.want(succeeds, "close_session", object{"session": "a"}, "is closed")
	c.want(succeeds, "close_session", object{"session": "a"}, "No session")
	c.want(fails, "run_code", object{"code": "x", "session": "a"}, "NameError")
	if r := c.want(fails, "run_code", object{"code": "import os; os._exit(3)", "session": "a"}, "are gone"); !r.SessionLost {
		t.Errorf("got %+v", r.report)
	}
}

func TestCancellationStopsTheRun(t *testing.T) {
	const stubborn = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
	c := connect(t, "--timeout", "0")
	for _, test := range []struct {
		session, before string
		stateIsLost     bool
	}{{"", stubborn, true}, {"obliging", "", false}, {"stubborn", stubborn, true}} {
		s := newSleeper()
		ctx, cancel := context.WithCancel(t.Context())
		go c.CallTool(ctx, &mcp.CallToolParams{Name: "run_code", Arguments: object{"code": "x = 1; " + test.before + s.code(), "session": test.session}}) //nolint:errcheck // it is canceled
		testenv.Eventually(t, "the run to start", s.running)
		c.want(succeeds, "run_command", object{"command": []string{"true"}}) // others do not wait for it
		cancel()
		testenv.Eventually(t, "the run to stop", func() bool { return !s.running() })
		// The model never sees the canceled call's result, so the next one must tell of the loss.
		r := c.want(test.stateIsLost, "run_code", object{"code": "x", "session": test.session})
		if want := test.stateIsLost && test.session != ""; r.SessionLost != want {
			t.Errorf("session %q: want session_lost %v, got %s", test.session, want, r.text)
		}
		if r := c.call("run_code", object{"code": "1", "session": test.session}); r.SessionLost {
			t.Errorf("session %q: the loss was told twice", test.session)
		}
	}
}

func TestAFloodIsBounded(t *testing.T) {
	r := connect(t).want(succeeds, "run_code", object{"session": "s", "code": `
import sys
for i in range(500):
    open(f'/tmp/out/{i:0200}', 'w').write('x' * 1000)
print('first', 'x' * 500_000, 'last')
sys.stderr.write('\x1b' * 500_000)
'y' * 500_000`}, "first", "last", "bytes left out", "more files are not listed")
	structured, _ := json.Marshal(r.StructuredContent)
	if len(r.text) > 56<<10 || len(structured) > 56<<10 || !r.StdoutTruncated || !r.StderrTruncated || strings.Contains(r.text, "\x1b") {
		t.Errorf("got %d bytes of text and %d of JSON: %.500q", len(r.text), len(structured), r.text)
	}
}

func (c client) tool(name string) *mcp.Tool {
	c.t.Helper()
	for tool, err := range c.Tools(c.t.Context(), nil) {
		if testenv.Check(c.t, err); tool.Name == name {
			return tool
		}
	}
	c.t.Fatalf("no tool %s", name)
	return nil
}

func TestDescriptionsStateTheFlags(t *testing.T) {
	data := t.TempDir()
	c := connect(t, "-m", "1g", "--timeout", "90", "--cpu-time", "5", "--pids-limit", "20", "--cpus", "0.5", "--tmpfs", "/tmp:size=8m", "--max-output", "2k",
		"-v", data+":/data", "--output", t.TempDir(), "--allow-host", "example.test", "-e", "TOKEN=hunter2", "--max-sessions", "3", "--session-idle", "1h", "--preload", "json")
	for _, name := range []string{"run_code", "run_command"} {
		tool := c.tool(name)
		wantPhrases(t, tool.Description, "1m30s for each call, 5s of CPU time, 1 GiB of memory, 20 processes and threads, 0.5 CPU",
			"only example.test", "/tmp is writable (8 MiB)", "/data is the user's, read-only", "Of stdout, 2 KiB")
		if strings.Contains(tool.Description, "hunter2") || strings.Contains(tool.Description, data) || !*tool.Annotations.OpenWorldHint || !*tool.Annotations.DestructiveHint {
			t.Errorf("got %s, with %+v", tool.Description, tool.Annotations)
		}
	}
	wantPhrases(t, c.tool("run_code").Description, "3 sessions", "1h0m0s", "at once: json")
}

// These defaults are not exported by package jail, so the description has copies.
func TestDescribedDefaultsAreTheRealOnes(t *testing.T) {
	c := connect(t)
	tool := c.tool("run_code")
	wantPhrases(t, tool.Description, "Network: none", "/tmp is writable (64 MiB)", "16 sessions")
	if *tool.Annotations.OpenWorldHint || *tool.Annotations.DestructiveHint {
		t.Errorf("got %+v", tool.Annotations)
	}
	c.want(succeeds, "run_code", object{"code": "import shutil; print(shutil.disk_usage('/tmp').total >> 20)"}, "\n64\n")
	testenv.Heavy(t)
	for i := range 17 {
		c.want(i == 16, "run_code", object{"code": "1", "session": string(rune('a' + i))})
	}
}

func TestOnlyInstalledLanguagesAreOffered(t *testing.T) {
	t.Setenv("PATH", testenv.Tree(t, map[string]string{"python3": "-> " + testenv.Program(t, "/usr/bin/python3")}))
	wantPhrases(t, connect(t).tool("run_code").Description, "Languages: python, sql (SQLite's).")
}
