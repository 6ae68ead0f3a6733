// Package toolcache keeps what compilers have made of trusted input, such as Go's standard library.
// A cache is named after its compiler, appears whole or not at all, and is never changed.
package toolcache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Store is the directory that holds one user's caches.
type Store string

// Own is the caller's. Like that of the skeletons, it does not depend on the environment, so that
// every run knows what to keep its jail out of. Unlike that, it is on a disk and outlasts a reboot.
func Own() Store { return Store("/var/tmp/gojail-cache-" + strconv.Itoa(os.Geteuid())) }

// Prepare makes the store, and fails if another user could change it or put something in its place.
func (s Store) Prepare() error {
	if os.Mkdir(string(s), 0o711) == nil {
		_ = os.Chmod(string(s), 0o711) // whatever the umask
	}
	return s.check()
}

func (s Store) check() error {
	var parent, own unix.Stat_t
	if unix.Stat(filepath.Dir(string(s)), &parent) != nil || unix.Lstat(string(s), &own) != nil {
		return fmt.Errorf("%s cannot be made", s)
	}
	isShared := parent.Mode&0o022 != 0 && parent.Mode&unix.S_ISVTX == 0
	if own.Mode&unix.S_IFMT != unix.S_IFDIR || int(own.Uid) != os.Geteuid() || own.Mode&0o022 != 0 || isShared {
		return fmt.Errorf("%s is not a directory that only you can change", s)
	}
	return nil
}

// stamp is never read, so a cleaner of old files takes it no later than any other.
const stamp = "whole"

// Dir is where a cache is, or would be.
func (s Store) Dir(name string) string { return filepath.Join(string(s), name) }

// Has reports whether a cache has been built, and with which of the notes that its builder may leave in it.
func (s Store) Has(name string, note ...string) bool {
	for _, file := range append(note, stamp) {
		if _, err := os.Lstat(filepath.Join(s.Dir(name), file)); err != nil {
			return false
		}
	}
	return s.check() == nil
}

// Use puts off a cache's removal.
func (s Store) Use(name string) { _ = os.Chtimes(s.Dir(name), time.Time{}, time.Now()) }

// Build has fill make a cache in a new directory, unless another process does so first.
func (s Store) Build(ctx context.Context, name string, fill func(dir string) error) error {
	if err := s.Prepare(); err != nil {
		return err
	}
	lock, err := os.OpenFile(s.Dir(name)+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	for errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	if s.Has(name) {
		return nil
	}
	s.removeUnused(time.Now())
	draft := s.Dir(name) + ".draft"
	defer os.RemoveAll(draft)
	for _, step := range [...]func(string) error{os.RemoveAll, makeDir, fill, seal} {
		if err := step(draft); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(s.Dir(name)), os.Rename(draft, s.Dir(name)))
}

func makeDir(dir string) error { return os.Mkdir(dir, 0o755) }

// seal also dates the files ahead, or Go would copy each one that it uses up from an overlay, to note that.
func seal(dir string) error {
	never := time.Now().AddDate(10, 0, 0)
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.Type()&fs.ModeSymlink != 0:
			return err
		case entry.IsDir():
			return os.Chmod(name, 0o755)
		}
		return errors.Join(os.Chmod(name, 0o644), os.Chtimes(name, time.Time{}, never))
	})
	if err != nil {
		return err
	}
	top, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	return errors.Join(unix.Syncfs(int(top.Fd())), os.WriteFile(filepath.Join(dir, stamp), nil, 0o644))
}

// removeUnused takes the caches of compilers that are gone.
func (s Store) removeUnused(now time.Time) {
	const unused = 30 * 24 * time.Hour
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.IsDir() && now.Sub(info.ModTime()) > unused {
			_ = os.Remove(filepath.Join(s.Dir(entry.Name()), stamp))
			_ = os.RemoveAll(s.Dir(entry.Name()))
			_ = os.Remove(s.Dir(strings.TrimSuffix(entry.Name(), ".draft")) + ".lock")
		}
	}
}
