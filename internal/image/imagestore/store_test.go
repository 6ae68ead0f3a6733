package imagestore

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func digest(letter string) string { return "sha256:" + strings.Repeat(letter, 64) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func newStore(t testing.TB) Store { return Store{Dir: filepath.Join(t.TempDir(), "images")} }

// add stores an image that holds one file, "digest".
func add(s Store, name, digest string, indexes ...string) {
	ref, w := must(ParseReference(name)), must(s.NewWorkspace())
	check(os.WriteFile(filepath.Join(w.Tree, "digest"), []byte(digest), 0o644))
	check(s.Add(w, Entry{Repository: ref.Repository, Tag: ref.Tag, Digest: digest, Indexes: indexes}, []string{"A=1"}))
	check(w.Close())
}

func removeAll(s Store) (inUse []string) {
	must(s.Remove(func(all []Entry) ([]Entry, error) { return all, nil }))
	return must(s.Sweep())
}

func whole(image *Image) bool {
	content, _ := os.ReadFile(filepath.Join(image.Root, "digest"))
	return string(content) == image.Digest
}

func count(s Store, dir string) int { return len(must(os.ReadDir(filepath.Join(s.Dir, dir)))) }

func TestVersion1StoreIsStillRead(t *testing.T) {
	for _, ref := range []string{"tiny:v1", "tiny@" + digest("a"), "tiny:moved@" + digest("b"), "localhost:5000/pinned@" + digest("a")} {
		image := must(Open("testdata/v1", ref))
		motd := must(os.ReadFile(filepath.Join(image.Root, "etc/motd")))
		if image.Digest != digest("a") || !slices.Equal(image.Env, []string{"PATH=/bin", "LANG=C"}) || string(motd) != "fixture\n" {
			t.Errorf("%s: %+v, %q", ref, image, motd)
		}
		check(image.Close())
	}
	if got := formatCatalog(must(Store{Dir: "testdata/v1"}.List())); !bytes.Equal(got, must(os.ReadFile("testdata/v1/catalog"))) {
		t.Errorf("the catalog is now written as %q: that needs a new format version", got)
	}
}

func TestMissingImageNamesThePull(t *testing.T) {
	absent := newStore(t).Dir
	for _, dir := range []string{absent, "testdata/v1"} {
		for _, ref := range []string{"tiny:v2", "tin:v1", "other@" + digest("a"), "tiny:v1@" + digest("c"), "localhost:5000/pinned:latest"} {
			_, err := Open(dir, ref)
			wantError(t, err, "`gojail image pull "+ref+"`")
		}
	}
	_, err := Open("testdata/v1", "tiny:v1@"+digest("c"))
	wantError(t, err, "another digest, "+digest("a"))
	if _, err := os.Stat(absent); err == nil {
		t.Error("Open created the store")
	}
}

func TestMovedTagKeepsPins(t *testing.T) {
	s := newStore(t)
	add(s, "app:v1", digest("a"), digest("1"))
	add(s, "app:v1", digest("a"), digest("2"))
	add(s, "app:v1", digest("b"))
	must(s.Sweep())
	for ref, want := range map[string]string{"app:v1": "b", "app:v1@" + digest("a"): "a", "app@" + digest("1"): "a", "app@" + digest("2"): "a"} {
		image := must(Open(s.Dir, ref))
		if image.Digest != digest(want) || !whole(image) {
			t.Errorf("%s: %+v", ref, image)
		}
		check(image.Close())
	}
	add(s, "app:old", digest("a"))
	if entries := must(s.List()); len(entries) != 2 || entries[0].Tag != "old" || len(entries[0].Indexes) != 2 {
		t.Errorf("a new tag did not take over the untagged entry: %+v", entries)
	}
}

func TestRemovingAnImageInUse(t *testing.T) {
	s := newStore(t)
	add(s, "app", digest("a"))
	image := must(Open(s.Dir, "app"))
	if inUse := removeAll(s); !slices.Equal(inUse, []string{digest("a")}) || !whole(image) {
		t.Fatalf("in use: %v, whole: %v", inUse, whole(image))
	}
	_, err := Open(s.Dir, "app")
	wantError(t, err, "not in the store")

	before := must(os.Stat(image.Root))
	if add(s, "app", digest("a")); !os.SameFile(before, must(os.Stat(image.Root))) {
		t.Error("storing it again replaced the tree in use")
	}
	check(image.Close())
	if removeAll(s); count(s, imagesDir)+count(s, scratchDir) != 0 {
		t.Error("files outlived the last user")
	}
}

func TestOpenRacesWithRemoval(t *testing.T) {
	s, done := newStore(t), make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if image, err := Open(s.Dir, "app"); err != nil {
				wantError(t, err, "not in the store")
			} else if ok := whole(image); image.Close() != nil || !ok {
				t.Error("an open image lost its files")
			}
		}
	})
	for range 10 {
		add(s, "app", digest("a"))
		removeAll(s)
	}
	close(done)
	reader.Wait()
}

func TestLockOnAReplacedFileFails(t *testing.T) {
	dir := t.TempDir()
	old := must(os.Create(dir + "/env"))
	defer old.Close()
	check(os.Rename(dir+"/env", dir+"/trash"))
	check(os.WriteFile(dir+"/env", nil, 0o600))
	if err := lockIfStillAt(int(old.Fd()), dir+"/env", unix.LOCK_SH); !os.IsNotExist(err) {
		t.Errorf("got %v", err)
	}
}

func TestSweepTakesOnlyAbandonedWorkspaces(t *testing.T) {
	s := newStore(t)
	live, dead := must(s.NewWorkspace()), must(s.NewWorkspace())
	check(os.MkdirAll(filepath.Join(dead.Tree, "\xff/below"), 0o700))
	check(os.Chmod(filepath.Join(dead.Tree, "\xff"), 0))
	check(dead.lock.Close())
	must(s.Sweep())
	if _, err := os.Stat(live.Tree); err != nil || count(s, scratchDir) != 1 {
		t.Errorf("%d workspaces are left; the live one: %v", count(s, scratchDir), err)
	}
	check(live.Close())
}

func TestStoringAgainRepairsAnImage(t *testing.T) {
	s := newStore(t)
	add(s, "app", digest("a"))
	check(os.RemoveAll(filepath.Join(imageDir(s.Dir, digest("a")), treeDir)))
	if must(s.Name(must(s.List())[0])) {
		t.Error("an image without its tree counts as stored")
	}
	add(s, "app", digest("a"))
	image := must(Open(s.Dir, "app"))
	defer image.Close()
	if !whole(image) {
		t.Error("the tree is still missing")
	}
}

func TestUnknownStoresAreLeftAlone(t *testing.T) {
	s := newStore(t)
	add(s, "app", digest("a"))
	catalog := filepath.Join(s.Dir, catalogFile)
	for text, want := range map[string]string{
		catalogHeader + "2\nanything": "format version 2, and this gojail knows only version 1: upgrade",
		"":                            "damaged at line 1",
		catalogHeader + "1\ndocker.io/library/app\tlatest\tsha256:../..\t0\t0\n": "damaged at line 2",
	} {
		check(os.WriteFile(catalog, []byte(text), 0o600))
		_, err := Open(s.Dir, "app")
		wantError(t, err, want)
		_, err = s.Sweep()
		wantError(t, err, want)
	}
	check(os.Remove(catalog))
	_, err := s.Sweep()
	wantError(t, err, "no catalog")
	if count(s, imagesDir) != 1 {
		t.Error("the image was deleted")
	}
}

func TestStoreIsPrivate(t *testing.T) {
	s := newStore(t)
	check(os.Mkdir(s.Dir, 0o755))
	add(s, "app", digest("a"))
	if mode := must(os.Stat(s.Dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("mode %v", mode)
	}
	if os.Geteuid() == 0 && os.Chown(s.Dir, 1, 1) == nil {
		_, err := s.NewWorkspace()
		wantError(t, err, "belongs to user 1")
	}
}

func TestDefaultDir(t *testing.T) {
	for _, c := range []struct{ data, home, want string }{
		{"/data", "/home", "/data/gojail/images"},
		{"relative", "/home", "/home/.local/share/gojail/images"},
		{"", "", ""},
	} {
		t.Setenv("XDG_DATA_HOME", c.data)
		t.Setenv("HOME", c.home)
		if got, err := DefaultDir(); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func FuzzCatalog(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/v1/catalog"))))
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := parseCatalog(text, "")
		if err != nil {
			return
		}
		if again, err := parseCatalog(string(formatCatalog(entries)), ""); err != nil || !reflect.DeepEqual(again, entries) {
			t.Errorf("%+v came back as %+v, %v", entries, again, err)
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	for b.Loop() {
		check(must(Open("testdata/v1", "tiny:v1")).Close())
	}
}
