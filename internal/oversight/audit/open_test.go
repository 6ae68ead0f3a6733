package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error %v, want one with %q", err, text)
	}
}

func wantRefusal(t *testing.T, path, text string) {
	t.Helper()
	_, err := Open(path)
	wantError(t, err, text)
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	if info.Mode() != want {
		t.Errorf("%s has mode %v, want %v", path, info.Mode(), want)
	}
}

func TestDefaultPath(t *testing.T) {
	for _, c := range []struct{ state, home, want string }{
		{"/state", "/home/x", "/state/gojail/audit.jsonl"},
		{"relative", "/home/x", "/home/x/.local/state/gojail/audit.jsonl"},
		{"", "", ""},
	} {
		t.Setenv("XDG_STATE_HOME", c.state)
		t.Setenv("HOME", c.home)
		if got, err := DefaultPath(); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheLogIsPrivate(t *testing.T) {
	t.Chdir(t.TempDir())
	mustOpen(t, "a/b/log")
	wantMode(t, "a", os.ModeDir|0o700)
	wantMode(t, "a/b/log", 0o600)
	must(t, os.Chmod("a/b/log", 0o644))
	mustOpen(t, "a/b/log")
	wantMode(t, "a/b/log", 0o600)
	wantRefusal(t, "a", "directory")
	wantRefusal(t, "new/", "directory")
}

func TestOwnLinksAreFollowedAndSurviveRotation(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("real/deep", 0o700))
	must(t, os.Symlink("real/deep", "dir"))
	must(t, os.Symlink("dir/../log", "link"))
	for _, id := range []string{"a", "b"} {
		l := mustOpen(t, "link")
		l.rotateAt = 1
		must(t, l.Start(&Start{RunID: id}))
	}
	wantIDs(t, contents(t, "real/log.1"), "a")
	wantIDs(t, listJSON(t, "link", Query{}), "a", "b")
	must(t, os.Symlink("loop", "loop"))
	wantRefusal(t, "loop", "too many levels")
}

func TestALinkToAnotherKindOfFileIsRefused(t *testing.T) {
	for _, link := range []func(string, string) error{os.Symlink, os.Link} {
		path := logPath(t)
		appendText(t, path+"rc", "echo hello\n")
		must(t, link(path+"rc", path))
		wantRefusal(t, path, "not an audit log")
	}
}

func TestADescriptorIsWrittenAsItIs(t *testing.T) {
	path := logPath(t)
	f, err := os.Create(path)
	must(t, err)
	defer f.Close()
	must(t, f.Chmod(0o644))
	name := fmt.Sprint("/dev/fd/", f.Fd())
	must(t, os.Symlink(name, path+"-link"))
	for _, name := range []string{name, path + "-link"} {
		l := mustOpen(t, name)
		l.rotateAt = 1
		must(t, l.Start(&Start{RunID: "a"}))
	}
	wantIDs(t, contents(t, path), "a", "a")
	wantMode(t, path, 0o644)
}

func TestWhatAnotherUserPlantedIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	appendText(t, "log.1", string(ended("a", "denied", 0, 0).encode(0)))
	appendText(t, "log"+savedSuffix, "damaged")
	must(t, os.Symlink("target", "link"))
	must(t, os.Symlink(".", "dir"))
	must(t, os.Symlink("link", "own"))
	for _, name := range []string{"log.1", "log" + savedSuffix, "link", "dir"} {
		if os.Lchown(name, 12345, -1) != nil {
			t.Skip("only root can give a file away")
		}
	}
	for _, name := range []string{"log.1", "link", "dir/log", "dir/new/log", "own"} {
		wantRefusal(t, name, "another user")
	}
	if names, _ := filepath.Glob("*"); len(names) != 5 {
		t.Errorf("something was created: %q", names)
	}
	if runs, err := (&History{path: "log"}).Runs(); len(runs) != 0 || err != nil {
		t.Errorf("history from a planted file: %v, %v", runs, err)
	}
}
