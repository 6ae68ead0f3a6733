package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func wantEnding(t *testing.T, cmd *exec.Cmd, stdin string, exitCode int, stdout string, said ...string) {
	t.Helper()
	end := harness.Run(cmd, stdin)
	if strings.Contains(end.Stderr, "cannot be ID-mapped") {
		t.Skip(end.Stderr)
	}
	if end.ExitCode != exitCode || end.Stdout != stdout {
		t.Fatalf("%q: want %d and %q, got %+v", cmd.Args[1:], exitCode, stdout, end)
	}
	for _, phrase := range said {
		if !strings.Contains(end.Stderr, phrase) {
			t.Errorf("%q: want %q in %s", cmd.Args[1:], phrase, end.Stderr)
		}
	}
}

func TestSessionKeepsFilesAndFlags(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	s, dir, patch := harness.NewSession(t), testenv.Tree(t, map[string]string{"sub/a": "one\n"}), t.TempDir()+"/patch"
	wantEnding(t, s.Command("-v", dir+":/work:cow", "-w", "/work", "-m", "128m", "-e", "A=\xff", "--", "sh", "-c", "cat >> sub/a; exit 3"), "two\n", 3, "")
	wantEnding(t, s.Command("-w", "sub", "--", "sh", "-c", "cat a; echo $A >&2"), "", 0, "one\ntwo\n", "\xff")
	wantEnding(t, s.Command("eval"), "x = 6", 0, "")
	wantEnding(t, s.Command("eval"), "x * 7", 0, "42\n")
	wantEnding(t, s.Command("-v", dir+":/work:cow", "-m", "64m", "--", "pwd"), "", 0, "/work\n")
	for flag, value := range map[string]string{
		"--volume": dir + ":/work:rw", "--memory": "1g", "--allow-host": "a.test", "--audit": patch, "--session-idle": "100h", "--user": "0",
	} {
		wantEnding(t, s.Command(flag, value, "--", "echo", "ran"), "", 125, "", flag)
	}
	wantEnding(t, s.Command("--patch", dir+"/none/patch", "--close"), "", 125, "", "cannot be written")
	wantEnding(t, s.Command("--patch", patch, "--close"), "", 0, "")
	if got := testenv.Content(t, patch); !strings.Contains(got, "+++ b/sub/a\n@@ -1,1 +1,2 @@\n one\n+two\n") || len(s.Helpers()) > 0 {
		t.Errorf("the helpers are %v, and the patch is\n%s", s.Helpers(), got)
	}
	wantEnding(t, s.Command("--patch", patch), "", 125, "", "no such session")
	wantEnding(t, s.Command("--close"), "", 0, "", "there was no session")
	wantEnding(t, s.Command("--close", "--", "ls", "/tmp"), "", 0, "out\n")
}

func TestSessionCannotBeTakenOutOfTheAuditLog(t *testing.T) {
	t.Parallel()
	s, log := harness.NewSession(t), t.TempDir()+"/log"
	wantEnding(t, s.Command("--audit", log, "--", "true"), "", 0, "")
	wantEnding(t, s.Command("--audit", "off", "--", "echo", "unseen"), "", 125, "", "--audit")
	wantEnding(t, s.Command("--", "echo", "seen"), "", 0, "seen\n")
	if records := testenv.Content(t, log); !strings.Contains(records, `["echo","seen"]`) || strings.Count(records, `"session":"`+s.Name) != 2 {
		t.Errorf("got\n%s", testenv.Content(t, log))
	}
}

// startStep returns once the script has printed a line.
func startStep(t *testing.T, s *harness.Session, script string) *exec.Cmd {
	t.Helper()
	cmd := s.Command("--", "sh", "-c", script)
	stdout, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	testenv.Check(t, err)
	return cmd
}

func TestSessionsStepFollowsItsCaller(t *testing.T) {
	t.Parallel()
	const sleepers = "cat /proc/*/comm | grep -c sleep"
	s, linger := harness.NewSession(t), fmt.Sprint("sleep ", 3*testenv.Patience().Seconds())
	step := startStep(t, s, "trap 'exit 7' TERM; "+linger+" & echo; wait")
	testenv.Check(t, step.Process.Signal(syscall.SIGTERM))
	harness.WantExit(t, step, 7)
	step = startStep(t, s, "setsid "+linger+" & echo; "+linger)
	testenv.Check(t, step.Process.Kill())
	harness.WantExit(t, step, -1)
	wantEnding(t, s.Command("--", "sh", "-c", sleepers), "", 0, "1\n") // what the first one left

	step = startStep(t, s, "echo; "+linger)
	wantEnding(t, s.Command("--close"), "", 0, "")
	harness.WantExit(t, step, 137)
}

func TestALostSessionRunsNothingWithoutItsFlags(t *testing.T) {
	t.Parallel()
	s := harness.NewSession(t)
	for _, isKilled := range []bool{true, false} {
		wantEnding(t, s.Command("--", "mkdir", "kept"), "", 0, "")
		if isKilled {
			testenv.Check(t, syscall.Kill(s.Helpers()[0], syscall.SIGKILL))
		} else {
			wantEnding(t, s.Command("--session-idle", "1ms", "--", "true"), "", 0, "")
		}
		testenv.Eventually(t, "the helper to end", func() bool { return len(s.Helpers()) == 0 })
		wantEnding(t, s.Command("--", "echo", "ran"), "", 125, "", "it is lost")
	}
}

func TestFirstStepsAtOnceShareOneSession(t *testing.T) {
	t.Parallel()
	s := harness.NewSession(t)
	var steps sync.WaitGroup
	for range 8 {
		steps.Go(func() { harness.Run(s.Command("--", "sh", "-c", "echo >> lines"), "") })
	}
	steps.Wait()
	wantEnding(t, s.Command("--", "wc", "-l", "lines"), "", 0, "8 lines\n")
}

func TestPatchOfOneRun(t *testing.T) {
	t.Parallel()
	dir, outside := testenv.Tree(t, map[string]string{"a": "", "out/": ""}), testenv.Tree(t, map[string]string{"victim": "kept"})
	work := []string{"-v", dir + ":/work:cow", "-w", "/work"}
	const deleted = "diff --git a/a b/a\ndeleted file mode 100644\n"
	wantEnding(t, harness.Command(t, shell("rm a; exit 3", append(work, "--patch", "-")...)...), "", 3, deleted)
	wantEnding(t, harness.Command(t, shell("echo ran", "--patch", "-")...), "", 125, "", "-v .:/work:cow")
	wantEnding(t, harness.Command(t, shell("echo ran", append(work, "--patch", dir)...)...), "", 125, "", "directory")

	plant := "rm a; ln -s " + outside + "/victim /out/patch"
	wantEnding(t, harness.Command(t, shell(plant, append(work, "-v", dir+"/out:/out:rw", "--patch", dir+"/out/patch")...)...), "", 0, "")
	if testenv.Content(t, outside, "victim") != "kept" || testenv.Content(t, dir, "out/patch") != deleted {
		t.Error("the patch has followed the program's link")
	}
}

func TestAPublishedPortIsPrinted(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	cmd := harness.Command(t, shell("echo up > page; exec python3 -m http.server 8000", "-p", "8000")...)
	said, writer, err := os.Pipe()
	testenv.Check(t, err)
	defer said.Close()
	cmd.Stderr = writer
	testenv.Check(t, cmd.Start())
	writer.Close()
	var address string
	_, err = fmt.Fscanf(said, "gojail: port 8000 is published at %s\n", &address)
	testenv.Check(t, err)
	testenv.Eventually(t, "the server to answer", func() bool {
		response, err := http.Get("http://" + address + "/page")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == "up\n"
	})
	wantEnding(t, harness.Command(t, shell("echo ran", "-p", address+":80")...), "", 125, "", "already in use")
	testenv.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	harness.WantExit(t, cmd, 143)
}
