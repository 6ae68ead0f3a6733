package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func keepPython(t *testing.T, flags ...string) *harness.Keeper {
	testenv.Program(t, "python3")
	t.Parallel()
	k := harness.KeepWarm(t, flags...)
	k.AwaitWarm("--", "python3")
	return k
}

func python(code string, args ...string) []string {
	return append([]string{"--", "python3", "-c", code}, args...)
}

func wantAsCold(t *testing.T, k *harness.Keeper, stdin string, args ...string) harness.Ending {
	t.Helper()
	warm, cold := harness.Run(k.Command(args...), stdin), harness.Run(k.Cold(args...), stdin)
	if warm != cold {
		t.Errorf("%q\nwarm: %+v\ncold: %+v", args, warm, cold)
	}
	return warm
}

const describesItself = `import sys
print(sys.argv, getattr(sys, "orig_argv", None), sys.path, sys.flags, input())
print({k: v for k, v in globals().items() if k != "__builtins__" and " at 0x" not in repr(v)}, list(globals()), type(__loader__))
def fail(): raise ValueError("no")
fail()
`

var programs = map[string]string{
	"main.py": describesItself, "package/__init__.py": "", "package/__main__.py": describesItself,
	"deep/tool.py": "import sibling", "deep/sibling.py": describesItself, "link.py": "-> deep/tool.py",
	"shadow/struct.py": "print('not the real one')", "shadow/main.py": "import struct",
	"bad.py": "def (", "latin.py": "print('\xe9')", "nul.py": "print(1)\x00", "empty.py": "",
}

func TestKeptWarmPythonBehavesAsCold(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, interpreter string) {
		work := testenv.Tree(t, programs)
		testenv.Check(t, exec.Command(interpreter, "-m", "zipapp", work+"/package", "-o", work+"/app.pyz").Run())
		k := harness.KeepWarm(t, "-v", work+":/work", "-w", "/work")
		k.AwaitWarm("--", interpreter)
		for _, words := range [][]string{
			{"-c", describesItself, "a", "-c"}, {"-c", "print("}, {"-c", " x = 1"}, {"-c", "exit('\xff')"}, {"-c", ""}, {"-c"},
			{"-c", "raise KeyboardInterrupt"}, {"-c", "import os; os.abort()"},
			{"-m", "package", "b"}, {"-m", "main"}, {"-m", "missing"}, {"-m", "json.tool"},
			{"main.py", "c"}, {"/work/deep/../main.py"}, {"link.py"}, {"shadow/main.py"}, {"package"}, {"app.pyz"},
			{"missing.py"}, {"bad.py"}, {"latin.py"}, {"nul.py"}, {"empty.py"}, {"-"}, {"-V"},
		} {
			wantAsCold(t, k, "typed\n", append([]string{"--", interpreter}, words...)...)
		}
		k.AwaitWarm("--", interpreter, "-I", "-uB")
		wantAsCold(t, k, "typed\n", "--", interpreter, "-I", "-uB", "main.py")
	})
}

func TestEachKindOfProgramIsKeptWarm(t *testing.T) {
	code := "print(" + harness.IsWarm + ")"
	k := keepPython(t, "-v", testenv.Tree(t, map[string]string{"tool.py": code})+":/work", "-w", "/work")
	for _, args := range [][]string{{"--", "python3", "tool.py"}, {"--", "python3", "-m", "tool"}, {"eval"}} {
		testenv.Eventually(t, fmt.Sprint(args, " to be warm"), func() bool {
			return harness.Run(k.Command(args...), code).Stdout == "True\n"
		})
	}
}

func TestKeptWarmJailsHaveAColdOnesWallsAndVerdicts(t *testing.T) {
	k := keepPython(t, "--memory", "64m", "--pids-limit", "8", "--env", "OWN=1")
	const walls = `import os, resource, socket
print([l for l in open("/proc/self/status") if l.startswith(("Cap", "NoNew", "Seccomp:", "Uid", "Gid", "Groups", "Umask", "SigBlk", "SigIgn"))])
print(sorted(os.environ.items()), socket.if_nameindex(), os.listdir("/proc/self/fd"), os.listdir("/tmp"), open("/proc/self/cgroup").read())
print([resource.getrlimit(n) for n in range(16)], [p for p in os.listdir("/proc") if p.isdigit()])
open("/tmp/mark", "w"); open("/usr/mark", "w")`
	for exitCode, args := range map[int][]string{
		1:   python(walls),
		3:   python("import os, time\ntry:\n    for _ in range(20): os.fork() or (time.sleep(5), os._exit(0))\nexcept OSError: exit(3)"),
		124: append([]string{"--timeout", "2s"}, python("import time; time.sleep(30)")...),
		137: python("b'x' * (256 << 20)"),
	} {
		if end := wantAsCold(t, k, "", args...); end.ExitCode != exitCode {
			t.Errorf("want exit code %d, got %+v", exitCode, end)
		}
	}
	wantAsCold(t, k, "", append([]string{"--cpu-time", "500ms"}, python("for _ in range(10**9): pass")...)...)
	if helpers := k.Helpers(); len(helpers) != 1 {
		t.Errorf("time limits should not take another helper: %v", helpers)
	}
}

func TestAKeptWarmRunHasItsOwnRecordAndFiles(t *testing.T) {
	k, dir := keepPython(t), t.TempDir()
	code := "open('out/file', 'w').write(str(" + harness.IsWarm + "))"
	cmd := k.Command(append([]string{"--audit", dir + "/log", "--label", "a=b", "--output", dir}, python(code)...)...)
	if end := harness.Run(cmd, ""); end.ExitCode != 0 || testenv.Content(t, dir, "file") != "True" {
		t.Fatalf("%+v", end)
	}
	lines := strings.Split(strings.TrimSpace(testenv.Content(t, dir, "log")), "\n")
	for _, want := range []string{fmt.Sprintf(`"pid":%d,`, cmd.Process.Pid), `"frontend":"run"`, `"a":"b"`, `["python3","-c","open(`} {
		if len(lines) != 2 || !strings.Contains(lines[0], want) {
			t.Errorf("no %s in the first of %q", want, lines)
		}
	}
}

func TestAKeptWarmRunHasItsOwnProxy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	k := keepPython(t, "--add-host", "a.test:127.0.0.1", "--add-host", "b.test:127.0.0.1", "--allow-host", "a.test:"+port)
	fetch := python("import urllib.request as u; print(" + harness.IsWarm + ", u.urlopen('http://b.test:" + port + "').read())")
	if end := harness.Run(k.Command(append([]string{"--allow-host", "b.test:" + port}, fetch...)...), ""); end.Stdout != "True b'served'\n" {
		t.Errorf("%+v", end)
	}
	if end := harness.Run(k.Command(fetch...), ""); !strings.Contains(end.Stderr, "403") {
		t.Errorf("the last run's host is still open: %+v", end)
	}
}

func TestOtherProgramsTakeBoxesThatWereBuiltAhead(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	k := harness.KeepWarm(t, "-v", work+":/work:rw")
	testenv.Eventually(t, "a run with no child of its own", func() bool {
		cmd := k.Command("--", "sh", "-c", "echo x >> /work/runs; echo; cat")
		stdin, err := cmd.StdinPipe()
		testenv.Check(t, err)
		startReady(t, cmd)
		children := harness.Descendants(cmd.Process.Pid)
		testenv.Check(t, stdin.Close())
		harness.WantExit(t, cmd, 0)
		return len(children) == 0
	})
	wantAsCold(t, k, "", "--", "no-such-program")
}

func TestPreloadingIsTheSameWarmOrCold(t *testing.T) {
	testenv.Program(t, "python3")
	t.Parallel()
	k := harness.KeepWarm(t, "--preload", "decimal")
	args := python("import sys; print('decimal' in sys.modules, sys.argv, sys.path[0]); 1 / 0", "a")
	first := harness.Run(k.Command(args...), "")
	k.AwaitWarm("--", "python3")
	plain := harness.Run(k.Cold(args...), "")
	if later := harness.Run(k.Command(args...), ""); later != first || first.Stdout != "True ['-c', 'a'] \n" || first.Stderr != plain.Stderr {
		t.Errorf("first %+v\nlater %+v\nplain %+v", first, later, plain)
	}
	for range 3 {
		if end := harness.Run(k.Command(append([]string{"--preload", "misspelt"}, args...)...), ""); !strings.Contains(end.Stderr, "cannot preload misspelt") {
			t.Errorf("%+v", end)
		}
	}
}

func TestSignalsAndDeathReachAKeptWarmProgram(t *testing.T) {
	k := keepPython(t)
	start := func() *exec.Cmd {
		cmd := k.Command(python("import time; assert " + harness.IsWarm + "; print(flush=True); time.sleep(99)")...)
		cmd.Stderr = io.Discard
		stdout := startPiped(t, cmd)
		_, err := stdout.Read(make([]byte, 1))
		testenv.Check(t, err)
		return cmd
	}
	for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGTERM} {
		cmd := start()
		testenv.Check(t, cmd.Process.Signal(signal))
		harness.WantExit(t, cmd, 128+int(signal))
	}
	cmd := start()
	k.Signal(unix.SIGSTOP) // so that it is not the helper that ends the job
	held := harness.Descendants(k.Helpers()[0])
	testenv.Check(t, cmd.Process.Kill())
	harness.WantExit(t, cmd, -1)
	testenv.Eventually(t, "the job to end", func() bool {
		return slices.ContainsFunc(held, func(pid int) bool { return unix.Kill(pid, 0) != nil })
	})
}

func TestAHelperHoldsNothingOfItsFirstCallers(t *testing.T) {
	t.Parallel()
	k, dir := harness.KeepWarm(t), t.TempDir()
	reader, writer, err := os.Pipe()
	testenv.Check(t, err)
	defer reader.Close()
	cmd := k.Command("--", "true")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, writer, writer, slices.Repeat([]*os.File{writer}, 9)
	testenv.Check(t, cmd.Run())
	testenv.Check(t, writer.Close())
	testenv.Eventually(t, "the helper to let go", func() bool {
		helpers := k.Helpers()
		if len(helpers) != 1 { // it has no name until its execve is through
			return false
		}
		place, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", helpers[0]))
		hungUp, _ := unix.Poll([]unix.PollFd{{Fd: int32(reader.Fd())}}, 0)
		return place == "/" && hungUp == 1
	})
}

func TestKeepWarmIsOptInAndEndsByItself(t *testing.T) {
	t.Parallel()
	k := harness.KeepWarm(t)
	for _, cmd := range []*exec.Cmd{k.Cold("--", "true"), k.Command("--keep-warm", "0", "--", "true")} {
		if end := harness.Run(cmd, ""); end.ExitCode != 0 || len(k.Helpers()) > 0 {
			t.Fatalf("%+v, and the helpers %v", end, k.Helpers())
		}
	}
	config := testenv.Tree(t, map[string]string{"c.toml": `keep-warm = "2s"`}) + "/c.toml"
	if end := harness.Run(k.Cold("--config", config, "--", "true"), ""); end.ExitCode != 0 {
		t.Fatalf("%+v", end)
	}
	testenv.Eventually(t, "a helper", func() bool { return len(k.Helpers()) == 1 })
	testenv.Eventually(t, "the helper to end", func() bool { return len(k.Helpers()) == 0 })

	k.Idle = "soon"
	var result struct{ Message string }
	end := harness.Run(k.Command("--json", "--", "true"), "")
	if json.Unmarshal([]byte(end.Stdout), &result) != nil || end.ExitCode != 125 || !strings.HasPrefix(result.Message, `GOJAIL_KEEP_WARM: "soon"`) {
		t.Errorf("%+v", end)
	}
}

func TestTerminalOfAKeptWarmRun(t *testing.T) {
	testenv.Program(t, "python3")
	w, k := openWindow(t), harness.KeepWarm(t)
	cmd := k.Command("--", "python3", "-c")
	gojail := "env " + strings.Join(slices.Concat(cmd.Env[len(cmd.Env)-2:], cmd.Args), " ")
	w.run("until " + gojail + ` 'import os; exit(os.getppid())'; do :; done; ` +
		gojail + ` 'import os; print(os.getppid(), os.ttyname(1), *os.get_terminal_size()); print(os.read(0, 9)); os.read(0, 9)'`)
	w.await(`^0 /dev/pts/0 100 50`)
	w.press("hi", "Enter")
	w.await(`^b'hi\\n'`)
	w.press("C-c")
	w.await(`^KeyboardInterrupt(?s:.*)^restored 130`)
}
