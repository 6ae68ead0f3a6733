package harvest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

func openDir(t *testing.T, dir string) int {
	fd, err := sysfile.Open(unix.AT_FDCWD, dir, unix.O_PATH)
	testenv.Check(t, err)
	t.Cleanup(func() { sysfile.Close(fd) })
	return fd
}

func openRoot(t *testing.T, dir string) *os.Root {
	root, err := os.OpenRoot(dir)
	testenv.Check(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

// collect lists what was taken from dir/out as path=content, and what was not as -path.
func collect(t *testing.T, c *Collector, dir int) string {
	t.Helper()
	c.Inline = true
	found, err := c.Collect(dir, "out")
	testenv.Check(t, err)
	var words []string
	for _, file := range found.Files {
		words = append(words, file.Path+"="+string(file.Content))
	}
	for _, skip := range found.Skipped {
		words = append(words, "-"+skip.Path)
	}
	return strings.Join(words, " ")
}

func TestSizeLimitCountsEachName(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"out/a": "1234", "out/c": "12", "out/d": "1", "out/e": ""})
	testenv.Check(t, os.Link(dir+"/out/a", dir+"/out/b"))
	if got := collect(t, &Collector{MaxBytes: 6}, openDir(t, dir)); got != "a=1234 c=12 e= -b -d" {
		t.Errorf("got %s", got)
	}
}

func TestDepthLimit(t *testing.T) {
	deepest := strings.Repeat("d/", MaxDepth)
	dir := testenv.Tree(t, map[string]string{"out/" + deepest + "file": "x", "out/" + deepest + "more/file": "y"})
	if got := collect(t, &Collector{MaxBytes: 9}, openDir(t, dir)); got != deepest+"file=x -"+deepest+"more" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyChangesAreCollectedAgain(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"out/same": "1", "out/grown": "2", "out/link": "-> same"})
	c, fd := &Collector{MaxBytes: 9}, openDir(t, dir)
	collect(t, c, fd)
	testenv.Check(t, os.WriteFile(dir+"/out/grown", []byte("22"), 0o644))
	testenv.Check(t, os.WriteFile(dir+"/out/new", []byte("3"), 0o644))
	if got := collect(t, c, fd) + "|" + collect(t, c, fd); got != "grown=22 new=3|" {
		t.Errorf("got %s", got)
	}
}

func TestCopyWritesThroughNothing(t *testing.T) {
	host := testenv.Tree(t, map[string]string{"precious": "old", "copy/inside": "old", "copy/link": "-> inside", "copy/escape": "-> ../precious"})
	testenv.Check(t, os.Link(host+"/precious", host+"/copy/hard"))
	testenv.Check(t, unix.Mkfifo(host+"/copy/fifo", 0o600))
	dir := testenv.Tree(t, map[string]string{"out/link": "1", "out/escape": "2", "out/hard": "3", "out/fifo": "4"})
	collect(t, &Collector{MaxBytes: 9, CopyTo: openRoot(t, host+"/copy")}, openDir(t, dir))
	var got string
	for _, name := range []string{"precious", "copy/inside", "copy/link", "copy/escape", "copy/hard", "copy/fifo"} {
		got += testenv.Content(t, host, name)
	}
	if got != "oldold1234" {
		t.Errorf("got %s", got)
	}
}

func TestCopyEntersNoLinkedDirectory(t *testing.T) {
	host := testenv.Tree(t, map[string]string{"other/": "", "sub": "-> other"})
	c := Collector{MaxBytes: 9, CopyTo: openRoot(t, host)}
	_, err := c.Collect(openDir(t, testenv.Tree(t, map[string]string{"out/sub/file": "x"})), "out")
	if left, _ := os.ReadDir(host + "/other"); err == nil || len(left) > 0 {
		t.Errorf("%v, and the link's target has %v", err, left)
	}
}

// A session's thread may still be at work while its files are collected.
func TestRenamesLeadNowhereElse(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"out/a/file": "own", "out/b": "-> ../secrets", "secrets/file": "secret"})
	fd, stop, stopped := openDir(t, dir), make(chan struct{}), make(chan error)
	go func() {
		for {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				if err := unix.Renameat2(fd, "out/a", fd, "out/b", unix.RENAME_EXCHANGE); err != nil {
					stopped <- err
					return
				}
			}
		}
	}()
	for range 2000 {
		if got := collect(t, &Collector{MaxBytes: 99}, fd); strings.Contains(got, "secret") {
			t.Errorf("got %s", got)
			break
		}
	}
	close(stop)
	testenv.Check(t, <-stopped)
}

func listed(scratch int, volume rootfs.Mount) (_ []Change, isWhole bool) {
	list := Changes(scratch, volume)
	return list.Changes, list.IsWhole
}

// The tests of package jail compare real overlays.
func TestChangesFollowNoLink(t *testing.T) {
	host := testenv.Tree(t, map[string]string{"volume/link": "-> ../secrets", "secrets/file": ""})
	scratch := testenv.Tree(t, map[string]string{"upper/link/file": "", "upper/own": "-> " + host})
	changes, complete := listed(openDir(t, scratch), rootfs.Mount{Source: host + "/volume", Target: "/v"})
	if want := []Change{{"/v/link", "modified"}, {"/v/link/file", "added"}, {"/v/own", "added"}}; !slices.Equal(changes, want) || !complete {
		t.Errorf("got %v, complete: %v", changes, complete)
	}
}

func TestChangesAreBounded(t *testing.T) {
	many := testenv.Tree(t, map[string]string{"upper/file": ""})
	for i := range MaxChanges {
		testenv.Check(t, os.Link(many+"/upper/file", fmt.Sprint(many, "/upper/", i)))
	}
	deep := testenv.Tree(t, map[string]string{"upper/" + strings.Repeat("d/", MaxDepth+1): ""})
	for scratch, want := range map[string]int{many: MaxChanges, deep: MaxDepth} {
		if changes, complete := listed(openDir(t, scratch), rootfs.Mount{Source: t.TempDir(), Target: "/v"}); len(changes) != want || complete {
			t.Errorf("%d changes instead of %d, complete: %v", len(changes), want, complete)
		}
	}
}

func TestNamesAreBounded(t *testing.T) {
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 12)
	dir := testenv.Tree(t, map[string]string{"upper/" + deep + "file": ""})
	for i := range 2 * MaxNames / len(deep) {
		testenv.Check(t, os.Link(dir+"/upper/"+deep+"file", fmt.Sprint(dir, "/upper/", deep, i)))
	}
	most := MaxNames/len(deep) + 12
	if changes, complete := listed(openDir(t, dir), rootfs.Mount{Source: t.TempDir(), Target: "/v"}); len(changes) > most || complete {
		t.Errorf("%d changes, complete: %v", len(changes), complete)
	}
	found, err := (&Collector{}).Collect(openDir(t, dir), "upper")
	if testenv.Check(t, err); len(found.Files) > most || len(found.Skipped) != 1 {
		t.Errorf("%d files, and %d notes of what is left out", len(found.Files), len(found.Skipped))
	}
}

func TestACopiedFileIsComparedToItsEnd(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	source := testenv.Tree(t, map[string]string{"file": long + "a"}) + "/file"
	for content, want := range map[string]int{long + "a": 0, long + "b": 1} {
		scratch := openDir(t, testenv.Tree(t, map[string]string{"upper": content}))
		if changes, _ := listed(scratch, rootfs.Mount{Source: source, Target: "/v", IsFile: true}); len(changes) != want {
			t.Errorf("ending in %s: %v", content[len(long):], changes)
		}
	}
}
