package jail_test

import (
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func TestOutputComesBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/new/out"
	result := mustRun(t, jail.Spec{OutputDir: dir, Tmpfs: []jail.Tmpfs{{Path: "/tmp", Size: 1 << 20}}, Command: shell(`cd out
		mkdir 'a é' empty; printf 1 > 'a é/b'; printf 22 > tool; chmod 6755 tool; touch ../not-output
		ln -s /etc/passwd link; mkfifo fifo; truncate -s 1T sparse; chmod 0 'a é/b' 'a é' /tmp/out /tmp; exit 3`)})
	wantEnd(t, result, jail.StatusExited, 3)
	if want := []jail.File{{Path: "a é/b", Size: 1, Content: []byte("1")}, {Path: "tool", Size: 2, Content: []byte("22")}}; !reflect.DeepEqual(result.Files, want) {
		t.Errorf("got %+v", result.Files)
	}
	for _, name := range []string{"link", "fifo", "sparse"} {
		if pathExists(dir, name) || !mentions(result.Warnings, "/tmp/out/"+name) {
			t.Errorf("%s was copied, or is not named in %q", name, result.Warnings)
		}
	}
	tool, err := os.Stat(dir + "/tool")
	if testenv.Check(t, err); tool.Mode()&^0o077 != 0o700 || testenv.Content(t, dir, "a é/b") != "1" || !pathExists(dir, "empty") {
		t.Errorf("the copy is\n%s", testenv.Snapshot(t, dir))
	}
}

func TestOutputIsInlineOnlyWhenCaptured(t *testing.T) {
	t.Parallel()
	spec := jail.Spec{Command: shell("printf 1 > out/file"), Stdout: io.Discard}
	if files := mustRun(t, spec).Files; files != nil {
		t.Errorf("nobody asked for %+v", files)
	}
	spec.OutputDir = t.TempDir()
	if files := mustRun(t, spec).Files; !reflect.DeepEqual(files, []jail.File{{Path: "file", Size: 1}}) || testenv.Content(t, spec.OutputDir, "file") != "1" {
		t.Errorf("got %+v", files)
	}
}

func TestOutputWithItsOwnTmpfs(t *testing.T) {
	t.Parallel()
	result := mustRun(t, jail.Spec{Command: shell("head -c 2000000 /dev/zero > out/big"), Tmpfs: []jail.Tmpfs{{Path: "/tmp", Size: 1 << 20}, {Path: "/tmp/out", Size: 4 << 20}}})
	if len(result.Files) != 1 || result.Files[0].Size != 2000000 {
		t.Error(describe(result))
	}
}

func TestOutputReplacedByALink(t *testing.T) {
	secrets := testenv.Tree(t, map[string]string{"secret": "x"})
	onEachRoute(t, func(t *testing.T, via route) {
		result := via.probe(t, jail.Spec{}, `os.rmdir("out"); os.symlink("`+secrets+`", "out")`)
		if result.Files != nil {
			t.Error(describe(result))
		}
	})
}

func TestOutputWarningsAreFew(t *testing.T) {
	t.Parallel()
	result := mustRun(t, jail.Spec{Command: shell("cd out; seq 100 | xargs mkfifo; seq -f z%g 5000 | xargs touch")})
	if len(result.Files) != 4096-100 || len(result.Warnings) > 25 || !mentions(result.Warnings, "limit of 4096 entries") {
		t.Errorf("%d files, and the warnings %q", len(result.Files), result.Warnings)
	}
}

func TestOutputDirIsPinned(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"project/": "", "elsewhere/": ""})
	result, _ := jail.Run(t.Context(), patient(jail.Spec{
		Volumes: volume(dir+"/project", "/work", jail.ReadWrite), OutputDir: dir + "/project/out",
		Command: shell("touch out/file; mv /work/out /work/moved; ln -s ../elsewhere /work/out"),
	}))
	if pathExists(dir, "elsewhere/file") {
		t.Errorf("a file was written outside the volume and the output directory: %s", describe(result))
	}
}

func TestUnwritableOutputDirIsRefusedFirst(t *testing.T) {
	t.Parallel()
	_, err := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, OutputDir: testenv.Tree(t, map[string]string{"file": ""}) + "/file/out"})
	_ = wantError[*jail.SpecError](t, err, "--output")
}

func TestLeftFilesAreReadAfterTheJailHasEnded(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		result := via.probe(t, jail.Spec{LeaveFiles: true}, `
os.mkdir("out/d")
write("out/d/f", b"content")
os.chmod("out/d/f", 0)
os.chmod("out/d", 0)`)
		if want := []jail.File{{Path: "d/f", Size: 7}}; !reflect.DeepEqual(result.Files, want) {
			t.Fatalf("got %+v", result.Files)
		}
		read := func() ([]byte, error) {
			file := result.OpenFile(result.Files[0])
			defer file.Close()
			return io.ReadAll(file)
		}
		if content, err := read(); string(content) != "content" || err != nil {
			t.Errorf("got %q, %v", content, err)
		}
		result.Close()
		if content, err := read(); err == nil {
			t.Errorf("got %q after Close", content)
		}
	}, microvmRoute, shippedRoute) // whose results hold the contents
}

func TestLeftFilesLeadNowhereElse(t *testing.T) {
	t.Parallel()
	secret := testenv.Tree(t, map[string]string{"f": "secret"})
	session := openSession(t, jail.Spec{LeaveFiles: true})
	result := submit(t, session, jail.Job{Code: "import os; os.system('cd out; mkdir d; echo 123456 | tee d/f link fifo')"})
	defer result.Close()
	wantValue(t, session, "os.system('cd out; rm -r *; mkfifo fifo; ln -s "+secret+" d; ln -s "+secret+"/f link')", "0")
	if len(result.Files) != 3 {
		t.Fatal(describe(result))
	}
	for _, file := range result.Files {
		if content, err := io.ReadAll(result.OpenFile(file)); len(content) > 0 || err != nil {
			t.Errorf("%s: got %q, %v", file.Path, content, err)
		}
	}
}

func TestOutputOnAFullDiskKeepsTheOldFile(t *testing.T) {
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	dir := t.TempDir()
	testenv.Mount(t, dir, "size=64k")
	testenv.Check(t, os.WriteFile(dir+"/report", []byte("good"), 0o644))
	_, err := jail.Run(t.Context(), patient(jail.Spec{OutputDir: dir, Command: shell("head -c 200000 /dev/zero > out/report")}))
	left, _ := os.ReadDir(dir)
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "report") || len(left) != 1 || testenv.Content(t, dir, "report") != "good" {
		t.Errorf("%v, and the directory has %v", err, left)
	}
}
