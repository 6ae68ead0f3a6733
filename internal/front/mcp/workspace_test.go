package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func sh(script string) object { return object{"session": "s", "command": []string{"sh", "-c", script}} }

func inBackground(script string) object {
	arguments := sh(script)
	arguments["background"] = true
	return arguments
}

func at(path string) object { return object{"session": "s", "path": path} }

func edit(path, old, replacement string) object {
	return object{"session": "s", "path": path, "old": old, "new": replacement}
}

func inRepository(t *testing.T, files map[string]string, flags ...string) (c client, dir string) {
	t.Helper()
	dir = testenv.Tree(t, files)
	return connect(t, append([]string{"-v", dir + ":/work:cow", "-w", "/work"}, flags...)...), dir
}

func TestAnAgentFixesABugAndHandsBackAPatch(t *testing.T) {
	patch := filepath.Join(t.TempDir(), "fix.patch")
	c, dir := inRepository(t, map[string]string{"src/calc.py": "def add(a, b):\n    return a - b\n"}, "--patch", patch)
	test := object{"session": "s", "workdir": "src", "command": []string{"python3", "-B", "-c", "import calc; assert calc.add(2, 2) == 4"}}
	c.want(fails, "run_command", test, "AssertionError")
	c.want(succeeds, "read_file", at("src/calc.py"), "src/calc.py: lines 1-2 of 2\ndef add(a, b):\n    return a - b\n")
	c.want(succeeds, "edit_file", edit("src/calc.py", "a - b", "a + b"), "edited src/calc.py at line 2")
	c.want(succeeds, "write_file", object{"session": "s", "path": "docs/new page.md", "content": "é\n"}, "wrote docs/new page.md (3 B)")
	c.want(succeeds, "run_command", test)
	c.want(succeeds, "show_changes", object{"session": "s"}, "2 files are changed; the user has", "in /work:\ndiff --git a/src/calc.py", "+    return a + b", "+é")
	if r := c.want(succeeds, "show_changes", at("docs"), "1 file is changed", "+é"); strings.Contains(r.text, "calc") {
		t.Errorf("got %s", r.text)
	}
	c.want(succeeds, "show_changes", object{"session": "mistyped"}, "is new", "no file is changed")

	apply := exec.Command(testenv.Program(t, "git"), "apply", patch)
	apply.Dir, apply.Stderr = dir, t.Output()
	testenv.Check(t, apply.Run())
	for name, want := range map[string]string{"src/calc.py": "def add(a, b):\n    return a + b\n", "docs/new page.md": "é\n"} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s has %q", name, got)
		}
	}
}

func TestAStepReportsOnlyItsOwnChanges(t *testing.T) {
	c, _ := inRepository(t, map[string]string{"old": "old\n"})
	c.want(succeeds, "run_command", sh("echo 1 > first"), "\nchange: added /work/first")
	c.want(succeeds, "edit_file", edit("old", "old", "new"))
	if r := c.want(succeeds, "run_code", object{"session": "s", "code": "```sh\necho 2 > second\n```"}, "change: added /work/second"); len(r.Changes) != 1 {
		t.Errorf("got %s", r.text)
	}
	if r := c.want(succeeds, "run_command", sh("cat first second old"), "1\n2\nnew"); len(r.Changes) != 0 {
		t.Errorf("got %s", r.text)
	}
	c.want(succeeds, "run_command", object{"command": []string{"rm", "old"}}, "discarded change: deleted /work/old")
}

func TestAStandingWarningComesOnce(t *testing.T) {
	volumes := testenv.Tree(t, map[string]string{"1/a": "", "2/a": "", "current": "-> 1"})
	c := connect(t, "-v", volumes+"/current:/data")
	testenv.Check(t, os.Remove(volumes+"/current"))
	testenv.Check(t, os.Symlink("2", volumes+"/current"))
	c.want(succeeds, "run_command", sh("true"), "no longer leads to", "do not repeat")
	for tool, arguments := range map[string]object{"run_command": {"command": []string{"true"}}, "read_file": at("/data/a")} {
		if r := c.want(succeeds, tool, arguments); strings.Contains(r.text, "warning") {
			t.Errorf("got %s", r.text)
		}
	}

	var standing standingWarnings
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	warnings := []string{"without cgroups (a reason)", "this run is not audited: a reason", "the value was cut at --max-output"}
	for i, ctx := range []context.Context{canceled, t.Context(), t.Context()} {
		if got := standing.untold(ctx, warnings); len(got) != [...]int{3, 3, 1}[i] {
			t.Errorf("call %d: got %q", i, got)
		}
	}
}

func TestBadPathsAreRefusedAndTheSessionLivesOn(t *testing.T) {
	secret := testenv.Tree(t, map[string]string{"secret": "the host's"})
	c, _ := inRepository(t, map[string]string{"dir/a": "", "data": "\x00\x01"}, "--tmpfs", "/tmp:size=1m")
	c.want(succeeds, "run_command", sh("mkfifo fifo; ln -s dir/a link; ln -s "+secret+" out; truncate -s 65M huge; echo kept > /tmp/kept"))
	for path, phrase := range map[string]string{
		"missing": "no such file", "dir": "is a directory", "fifo": "is a FIFO", "link": "is a link to dir/a", "out/secret": "no such file",
		"huge": "64 MiB", "data": "is binary", "/etc/passwd": "give a path in", "": "is empty",
	} {
		c.want(fails, "read_file", at(path), phrase)
		c.want(fails, "edit_file", edit(path, "a", "b"), phrase)
	}
	for path, phrase := range map[string]string{"dir": "is a directory", "fifo": "is a FIFO", "link": "is a link", "/usr/x": "writable mount"} {
		c.want(fails, "write_file", object{"session": "s", "path": path, "content": "x"}, phrase)
	}
	c.want(fails, "write_file", object{"session": "s", "path": "/tmp/kept", "content": strings.Repeat("x", 2<<20)}, "/tmp")
	c.want(fails, "read_file", object{"session": "", "path": "dir/a"}, "give it a name")
	c.want(succeeds, "read_file", at("/tmp/kept"), "\nkept\n")
	connect(t).want(fails, "show_changes", object{"session": "s"}, "cow")
}

func TestFilesAreReadAsTheyWereSaved(t *testing.T) {
	c, _ := inRepository(t, map[string]string{
		"plain": "é\nb\nc\n", "windows": "\ufeffé\r\nb\r\nc", "utf16": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00c\x00",
		"escapes": "\x1b[2J\xff", "long": strings.Repeat("0123456789abcde\n", 5000), "wide": strings.Repeat("é", 1<<20),
		"picture": "GIF89a\x01\x00\x01\x00\x00\x00\x00\x00;", "empty": "",
	})
	lines := func(path string, first, last int) object {
		return object{"session": "s", "path": path, "start_line": first, "end_line": last}
	}
	for _, name := range []string{"plain", "windows", "utf16"} {
		c.want(succeeds, "read_file", at(name), "lines 1-3 of 3\né\nb\nc")
		if r := c.want(succeeds, "read_file", lines(name, 2, 2)); r.text != name+": lines 2-2 of 3\nb\n" || r.StructuredContent != nil {
			t.Errorf("got %+v", r)
		}
	}
	c.want(succeeds, "read_file", lines("plain", 3, 1e9), "lines 3-3 of 3\nc\n")
	c.want(fails, "read_file", lines("plain", 4, 5), "ends at line 3")
	c.want(fails, "read_file", lines("plain", 3, 2), "comes before")
	c.want(succeeds, "read_file", at("empty"), "is empty")
	c.want(succeeds, "read_file", at("escapes"), `\x1b[2J\xff`)
	for path, phrase := range map[string]string{"long": "lines 1-2048 of 5000; go on with start_line 2049", "wide": "is cut"} {
		if r := c.want(succeeds, "read_file", at(path), phrase); len(r.text) > maxPage+200 {
			t.Errorf("%s: got %d bytes", path, len(r.text))
		}
	}
	if r := c.want(succeeds, "read_file", at("picture"), "an image"); len(r.Content) != 2 {
		t.Errorf("got %+v", r.CallToolResult)
	}
}

func TestReplaceOnce(t *testing.T) {
	for _, test := range []struct{ content, old, replacement, want string }{
		{"a\nb\nc\n", "b\n", "", "a\nc\n"},
		{"\ufeffa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\ufeffx\r\ny\r\nz\r\nc\r\n"},
		{"a\r\nb\r\n", "\r\nb\r\n", "\r\nc\r\n", "a\r\nc\r\n"},
		{"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"a\r\nb\nc\r\n", "b", "b\nb", "a\r\nb\nb\nc\r\n"},
		{"caf\xe9 = 1\n", "= 1", "= 2", "caf\xe9 = 2\n"},
		{"caf\xe9 = 1\n", "= 1", "= 'é'", "not UTF-8"},
		{"caf\xe9 = 1\n", "café", "tea", "not UTF-8"},
		{"\xff\xfea\x00", "a", "b", "UTF-16"},
		{"a\nb\na\n", "a", "c", "matches 2 times, from line 1 to line 3"},
		{"aaa", "aa", "b", "matches 2 times"},
		{"\tif a:\n", "    if a:", "b", "white space"},
		{"a", "b", "c", "old is not in it"},
		{"", "", "c", "old is empty"},
	} {
		got, _, err := replaceOnce(test.content, test.old, test.replacement)
		if err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+q: got %q, %v", test, got, err)
		}
	}
}

func TestAnEditIsNotLostAmongABuildsFiles(t *testing.T) {
	c, _ := inRepository(t, map[string]string{"z.c": "one\n", "gone": "x\n"})
	c.want(succeeds, "run_command", sh(`echo two >> z.c; rm gone; printf '\0' > a.o; seq 30000 > a.log; for i in $(seq 500); do seq 50 > b$i; done`))
	r := c.want(succeeds, "show_changes", object{"session": "s"}, "504 files are changed", "+two", "not shown: added /work/a.o (binary)",
		"added /work/a.log (a diff of", " more\n")
	if len(r.text) > maxPage+200 {
		t.Errorf("got %d bytes", len(r.text))
	}
	c.want(succeeds, "show_changes", at("/work/a.log"), "+1\n", "bytes left out", "+30000\n")
	c.want(succeeds, "show_changes", at("gone"), "deleted file", "-x")
}

func TestACacheTakesOneLine(t *testing.T) {
	c, _ := inRepository(t, nil)
	for _, kind := range []string{"added", "modified"} {
		r := c.want(succeeds, "run_command", sh("mkdir -p .pytest_cache/v; cd .pytest_cache; echo cached | tee -a a v/b"), kind+" /work/.pytest_cache\n")
		if len(r.Changes) != 1 {
			t.Errorf("got %s", r.text)
		}
	}
	if r := c.want(succeeds, "show_changes", object{"session": "s"}, "2 in /work/.pytest_cache"); strings.Contains(r.text, "+cached") {
		t.Errorf("got %s", r.text)
	}
	c.want(succeeds, "show_changes", at(".pytest_cache/v"), "+cached")
}

func TestBackgroundSteps(t *testing.T) {
	c := connect(t, "--jobs", "1", "-p", "8000")
	session, waiting := object{"session": "s"}, object{"session": "s", "wait_seconds": maxWait.Seconds()}
	c.want(fails, "read_output", session, "has no background step")
	c.want(fails, "run_command", object{"command": []string{"true"}, "background": true}, "session")

	s := newSleeper()
	server := c.want(succeeds, "run_command", inBackground("echo up > page; sleep "+string(s)+" & exec python3 -m http.server 8000"),
		"status: running, background_id 1", "port 8000")
	testenv.Eventually(t, "the server to answer", func() bool {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/page", server.Ports["8000"]))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == "up\n"
	})
	testenv.Eventually(t, "its log", func() bool { return strings.Contains(c.want(succeeds, "read_output", session).Stderr, "GET /page") })
	c.want(succeeds, "read_output", session, "status: running", "nothing new")

	c.want(succeeds, "run_command", inBackground("until [ -e go ]; do sleep 0.01; done; seq 200000; exit 3"), "background_id 2")
	c.want(succeeds, "run_command", sh("touch go")) // neither has the only place
	if r := c.want(fails, "read_output", waiting, "exit code 3", "bytes left out", "\n200000\n"); len(r.Stdout) > maxStdout || !r.StdoutTruncated {
		t.Errorf("got %d bytes", len(r.Stdout))
	}
	c.want(fails, "read_output", object{"session": "s", "id": 7}, "give one of [2 1]")
	c.want(fails, "read_output", object{"session": "other", "id": 1}, "has no background step")

	c.want(succeeds, stopTool, object{"session": "s", "id": 1}, "status: canceled", "it was stopped")
	testenv.Eventually(t, "the server's child to end", func() bool { return !s.running() })
	c.want(succeeds, stopTool, object{"session": "s", "id": 1}, "status: canceled")
	c.want(succeeds, "run_code", object{"session": "s", "background": true, "code": s.code()})
	testenv.Eventually(t, "the step to start", s.running)
	c.want(succeeds, "close_session", session)
	testenv.Eventually(t, "the step to end with its session", func() bool { return !s.running() })
	c.want(fails, "read_output", session, "has no background step")
}

func TestBackgroundStepsAreBounded(t *testing.T) {
	var table backgroundTable
	for range maxBackground {
		testenv.Check(t, table.add(&backgroundStep{ended: make(chan struct{})}))
	}
	if err := table.add(&backgroundStep{}); err == nil {
		t.Error("one too many was taken")
	}
	close(table.steps[3].ended)
	testenv.Check(t, table.add(&backgroundStep{}))
	if _, err := table.find("", 4); err == nil {
		t.Error("the one that had ended is still there")
	}
}

func TestATailSplitsNoCharacter(t *testing.T) {
	stream := tail{room: maxStdout}
	fmt.Fprint(&stream, "a\xc3")
	first, _ := stream.take(false)
	fmt.Fprint(&stream, "\xa9\xc3")
	if second, _ := stream.take(true); first != "a" || second != "é\xc3" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestReadingOutputKeepsASessionFromBeingIdle(t *testing.T) {
	testenv.Heavy(t)
	const idle = 2 * time.Second
	c := connect(t, "--session-idle", idle.String())
	s := newSleeper()
	c.want(succeeds, "run_command", inBackground("sleep "+string(s)))
	for start := time.Now(); time.Since(start) < 3*idle/2; {
		c.want(succeeds, "read_output", object{"session": "s", "wait_seconds": 0.1}, "running")
	}
	testenv.Eventually(t, "the session to end", func() bool { return !s.running() })
	c.want(fails, "read_file", at("a"), "was unused for 2s")
}

func TestFileToolsUnderGVisor(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "runsc")
	c, _ := inRepository(t, map[string]string{"a": "one\n"}, "--isolation", "gvisor")
	wantPhrases(t, c.tool("run_command").Description, "takes only Python")
	c.want(fails, "run_command", sh("true"), "--isolation gvisor")
	c.want(fails, "read_file", at("missing"), "no such file")
	c.want(succeeds, "edit_file", edit("a", "one", "two"))
	c.want(succeeds, "run_code", object{"session": "s", "code": "open('a').read()"}, "two")
	c.want(succeeds, "show_changes", object{"session": "s"}, "+two")
}
