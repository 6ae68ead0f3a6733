package jail_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// installBusybox gives a tree a shell, with the libraries that it needs if it is not static.
func installBusybox(t *testing.T, tree string) {
	t.Helper()
	busybox := testenv.Program(t, "busybox")
	libraries, _ := exec.Command("ldd", busybox).Output()
	install := func(from, to string) {
		testenv.Check(t, exec.Command("install", "-D", from, filepath.Join(tree, to)).Run())
	}
	for _, word := range strings.Fields(string(libraries)) {
		if filepath.IsAbs(word) {
			install(word, word)
		}
	}
	install(busybox, "bin/busybox")
	for _, applet := range []string{"sh", "cat", "ls", "touch", "id"} {
		testenv.Check(t, os.Symlink("busybox", filepath.Join(tree, "bin", applet)))
	}
}

func TestRootFSIsUsedAndLeftUntouched(t *testing.T) {
	elsewhere := testenv.Tree(t, map[string]string{"hosts": "the host's"})
	data := testenv.Tree(t, map[string]string{"file": "data\n"})
	for name, files := range map[string]map[string]string{
		"no mount points": {},
		"its own":         {"proc/": "", "dev/null": "", "tmp/stale": "", "mnt/": "", "etc/hosts": "", "etc/passwd": "nobody:x:65534:65534::/:/bin/sh\n"},
		"files instead":   {"proc": "", "dev": "", "tmp": "", "sys": "", "mnt": "", "etc/hosts/": ""},
		"links inside":    {"tmp": "-> var/tmp", "var/tmp/": "", "mnt": "-> /var/mnt", "etc": "-> var/etc", "var/etc/": "", "dev/shm": "-> /run/shm"},
		"links outside":   {"proc": "-> " + elsewhere, "dev": "-> " + elsewhere, "tmp": "-> " + elsewhere, "mnt": "-> ../../../../../opt", "etc/hosts": "-> /.." + elsewhere[len(os.TempDir()):] + "/hosts"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := testenv.Tree(t, files)
			installBusybox(t, tree)
			before := testenv.Snapshot(t, tree) + testenv.Snapshot(t, elsewhere)
			result := mustRun(t, jail.Spec{RootFS: tree, Volumes: volume(data, "/mnt/data", ""), Command: []string{"sh", "-ec", `
				ls /tmp; touch /tmp/new /dev/shm/new; cat /mnt/data/file /proc/sys/kernel/hostname; id -un; read -r line < /etc/hosts; echo $line
				for name in /new /bin/new /bin/busybox; do touch $name 2> /dev/null && echo wrote $name; done; [ ! -e /usr/bin ]`}})
			wantOutput(t, result, "out\ndata\ngojail\nnobody\n127.0.0.1 localhost\n")
			if after := testenv.Snapshot(t, tree) + testenv.Snapshot(t, elsewhere); after != before {
				t.Errorf("the host changed from\n%sto\n%s", before, after)
			}
		})
	}
}

func TestRootFSHasOnlyItsOwnPrograms(t *testing.T) {
	t.Parallel()
	for _, spec := range []jail.Spec{{Command: []string{"true"}}, {Command: []string{"/bin/sh"}}, {Code: "print(1)"}} {
		spec.RootFS = t.TempDir()
		result, _ := jail.Run(t.Context(), patient(spec))
		wantEnd(t, result, jail.StatusError, 127)
	}
}

func TestImage(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	dir, err := imagestore.DefaultDir()
	testenv.Check(t, err)
	store, digest := imagestore.Store{Dir: dir}, "sha256:"+strings.Repeat("a", 64)
	workspace, err := store.NewWorkspace()
	testenv.Check(t, err)
	defer workspace.Close()
	installBusybox(t, workspace.Tree)
	reference, err := imagestore.ParseReference("tiny:1")
	testenv.Check(t, err)
	testenv.Check(t, store.Add(workspace, imagestore.Entry{Repository: reference.Repository, Tag: "1", Digest: digest}, []string{"PATH=/bin", "A=image", "B=image", "HOME=/root"}))

	before, log := testenv.Snapshot(t, dir), t.TempDir()+"/log"
	spec := jail.Spec{Image: "tiny:1", Env: []string{"B=mine"}, Audit: log, Command: []string{"sh", "-c", "cat; echo $PATH $A $B $HOME $(id -u)"}}
	wantOutput(t, mustRun(t, spec), "/bin image mine /tmp 65534\n")
	if testenv.Snapshot(t, dir) != before || !strings.Contains(testenv.Content(t, log), "tiny:1@"+digest) {
		t.Errorf("the store changed, or the log does not pin the image:\n%s", testenv.Content(t, log))
	}

	session := openWorkspace(t, jail.Spec{Image: spec.Image, Env: spec.Env})
	wantOutput(t, submit(t, session, jail.Job{Command: spec.Command}), "/bin image mine /tmp 65534\n")
	session.Close()

	stdin, typed := newPipe(t)
	spec.Stdin = stdin
	process := mustStart(t, spec)
	_, err = store.Remove(func(all []imagestore.Entry) ([]imagestore.Entry, error) { return all, nil })
	testenv.Check(t, err)
	if inUse, err := store.Sweep(); err != nil || !slices.Equal(inUse, []string{digest}) {
		t.Errorf("while it runs, in use: %v, %v", inUse, err)
	}
	typed.Close()
	wantOutput(t, mustWait(t, process), "/bin image mine /tmp 65534\n")
	if inUse, err := store.Sweep(); err != nil || len(inUse) > 0 {
		t.Errorf("afterwards, in use: %v, %v", inUse, err)
	}
}
