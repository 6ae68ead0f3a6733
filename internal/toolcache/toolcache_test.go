package toolcache

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func TestACacheIsBuiltOnceAndWhole(t *testing.T) {
	store := Store(t.TempDir() + "/store")
	failure := errors.New("it failed")
	err := store.Build(t.Context(), "a", func(dir string) error { return errors.Join(os.WriteFile(dir+"/half", nil, 0o600), failure) })
	if !errors.Is(err, failure) || store.Has("a") {
		t.Fatalf("got %v", err)
	}
	var builds atomic.Int32
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if err := store.Build(t.Context(), "a", func(dir string) error {
				builds.Add(1)
				return os.WriteFile(dir+"/note", nil, 0o600)
			}); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); builds.Load() != 1 || !store.Has("a", "note") || store.Has("a", "half") {
		t.Errorf("after %d builds: %s", builds.Load(), testenv.Snapshot(t, string(store)))
	}
	if store.removeUnused(time.Now().AddDate(0, 0, 29)); !store.Has("a") {
		t.Error("a recent cache is removed")
	}
	if store.removeUnused(time.Now().AddDate(0, 0, 31)); store.Has("a") {
		t.Error("an unused cache is kept")
	}
}

func TestAStoreThatOthersCouldChangeIsNotUsed(t *testing.T) {
	parent := t.TempDir()
	store := Store(parent + "/store")
	testenv.Check(t, store.Build(t.Context(), "a", func(string) error { return nil }))
	testenv.Check(t, os.Symlink("store", parent+"/link"))
	if Store(parent + "/link").Has("a") {
		t.Error("a link is followed")
	}
	for _, dir := range []string{string(store), parent} {
		if testenv.Check(t, os.Chmod(dir, 0o777)); store.Has("a") || store.Prepare() == nil {
			t.Errorf("it is used although anyone can write to %s", dir)
		}
		testenv.Check(t, os.Chmod(dir, 0o755))
	}
}
