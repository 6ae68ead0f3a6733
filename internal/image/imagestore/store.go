package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Store changes the store in Dir, which it creates when needed. Any number of processes may do so at once.
type Store struct{ Dir string }

// List returns every name in the store.
func (s Store) List() ([]Entry, error) { return readCatalog(s.Dir, "") }

// Name gives another name to the image with entry's digest, and reports whether the store has one.
func (s Store) Name(entry Entry) (found bool, err error) {
	err = s.locked(func(entries []Entry) error {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Digest == entry.Digest })
		found = i >= 0 && s.holds(entry.Digest)
		if !found {
			return nil
		}
		entry.Size = entries[i].Size
		return s.writeCatalog(withEntry(entries, entry))
	})
	return found, err
}

// Add stores the tree in the workspace as the image that entry describes.
func (s Store) Add(w *Workspace, entry Entry, env []string) error {
	var text []byte
	for _, variable := range env {
		text = append(append(text, variable...), 0)
	}
	staged := filepath.Dir(w.Tree)
	if err := os.WriteFile(filepath.Join(staged, envFile), text, 0o600); err != nil {
		return err
	}
	// Else a power cut could leave a name on files that never reached the disk.
	if err := unix.Syncfs(int(w.lock.Fd())); err != nil {
		return fmt.Errorf("write the image to disk: %w", err)
	}
	return s.locked(func(entries []Entry) error {
		if !s.holds(entry.Digest) {
			final := imageDir(s.Dir, entry.Digest)
			if err := os.Rename(final, filepath.Join(w.Dir, "damaged")); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := os.Rename(staged, final); err != nil {
				return err
			}
			if err := syncPath(filepath.Dir(final)); err != nil {
				return err
			}
		}
		return s.writeCatalog(withEntry(entries, entry))
	})
}

// Remove drops the names that choose picks from all of them. Sweep deletes the files.
func (s Store) Remove(choose func([]Entry) ([]Entry, error)) (removed []Entry, err error) {
	err = s.locked(func(entries []Entry) error {
		if removed, err = choose(slices.Clone(entries)); err != nil {
			return err
		}
		return s.writeCatalog(slices.DeleteFunc(entries, func(e Entry) bool {
			return slices.ContainsFunc(removed, func(r Entry) bool { return r.Reference() == e.Reference() })
		}))
	})
	return removed, err
}

func (s Store) holds(digest string) bool {
	_, envErr := os.Lstat(filepath.Join(imageDir(s.Dir, digest), envFile))
	_, treeErr := os.Lstat(filepath.Join(imageDir(s.Dir, digest), treeDir))
	return envErr == nil && treeErr == nil
}

// locked runs change with the writers' lock held, in a store of a format that we know.
func (s Store) locked(change func([]Entry) error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return fmt.Errorf("create the image store (XDG_DATA_HOME moves it): %w", err)
	}
	lock, err := lockFile(s.Dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	entries, err := s.List()
	if err != nil {
		return err
	}
	if err := s.prepare(lock); err != nil {
		return err
	}
	return change(entries)
}

func (s Store) prepare(dir *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil {
		return err
	}
	// Under sudo, root would leave files in a user's store that the user can neither run nor remove.
	if int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("the image store %s belongs to user %d: run as that user, or set XDG_DATA_HOME", s.Dir, stat.Uid)
	}
	// Images hold world-writable directories, and only this mode keeps other users out of them.
	if err := dir.Chmod(0o700); err != nil {
		return err
	}
	if _, err := os.Lstat(filepath.Join(s.Dir, catalogFile)); errors.Is(err, fs.ErrNotExist) {
		// Without this, a lost catalog would make Sweep delete every image.
		if images, _ := os.ReadDir(filepath.Join(s.Dir, imagesDir)); len(images) > 0 {
			return fmt.Errorf("the image store %s has images but no %s: restore that file, or delete the store and fetch its images again", s.Dir, catalogFile)
		}
		if err := s.writeCatalog(nil); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Join(s.Dir, imagesDir), 0o700),
		os.MkdirAll(filepath.Join(s.Dir, scratchDir), 0o700))
}

func (s Store) writeCatalog(entries []Entry) error {
	if i := slices.IndexFunc(entries, func(e Entry) bool { return !e.wellFormed() }); i >= 0 {
		return fmt.Errorf("cannot store an image under the malformed name %q", entries[i].Reference())
	}
	slices.SortStableFunc(entries,
		func(a, b Entry) int { return strings.Compare(a.Reference().String(), b.Reference().String()) })
	path := filepath.Join(s.Dir, catalogFile)
	next := path + ".new"
	if err := os.WriteFile(next, formatCatalog(entries), 0o600); err != nil {
		return err
	}
	if err := syncPath(next); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return syncPath(s.Dir)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
