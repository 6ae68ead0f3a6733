package imagestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Workspace is a private directory on the store's filesystem. If its process dies, Sweep deletes it.
type Workspace struct {
	Dir  string // for temporary files
	Tree string // an empty directory, which Store.Add makes an image's root

	lock *os.File
}

// NewWorkspace makes a workspace, which the caller must close.
func (s Store) NewWorkspace() (w *Workspace, err error) {
	// Under the lock, so that Sweep never sees it between its creation and its own lock.
	err = s.locked(func([]Entry) error {
		dir, err := os.MkdirTemp(filepath.Join(s.Dir, scratchDir), "")
		if err != nil {
			return err
		}
		if err := os.MkdirAll(stagedTree(dir), 0o700); err != nil {
			return err
		}
		w, err = claimWorkspace(dir)
		return err
	})
	return w, err
}

func stagedTree(dir string) string { return filepath.Join(dir, "image", treeDir) }

func claimWorkspace(dir string) (*Workspace, error) {
	lock, err := lockFile(dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil, err
	}
	return &Workspace{Dir: dir, Tree: stagedTree(dir), lock: lock}, nil
}

// Close deletes what is left in the workspace.
func (w *Workspace) Close() error {
	defer w.lock.Close()
	return removeTree(w.Dir)
}

// Sweep deletes the workspaces of dead processes, and the images that have neither a name nor a
// running jail. It returns the digests of the nameless images that a jail is still using.
func (s Store) Sweep() (inUse []string, err error) {
	if _, err := os.Stat(s.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var abandoned []*Workspace
	err = s.locked(func(entries []Entry) error {
		if inUse, err = s.retireNameless(entries); err != nil {
			return err
		}
		scratch, err := os.ReadDir(filepath.Join(s.Dir, scratchDir))
		for _, entry := range scratch {
			if w, err := claimWorkspace(filepath.Join(s.Dir, scratchDir, entry.Name())); err == nil {
				abandoned = append(abandoned, w)
			}
		}
		return err
	})
	for _, w := range abandoned { // Slow, so outside the lock.
		err = errors.Join(err, w.Close())
	}
	return inUse, err
}

func (s Store) retireNameless(entries []Entry) (inUse []string, err error) {
	images, err := os.ReadDir(filepath.Join(s.Dir, imagesDir))
	if err != nil {
		return nil, err
	}
	for _, image := range images {
		digest := digestPrefix + image.Name()
		if !IsDigest(digest) || slices.ContainsFunc(entries, func(e Entry) bool { return e.Digest == digest }) {
			continue
		}
		if err := s.retire(digest); errors.Is(err, unix.EWOULDBLOCK) {
			inUse = append(inUse, digest)
		} else if err != nil {
			return nil, err
		}
	}
	return inUse, nil
}

// retire turns an image into an abandoned workspace in one step, so that none is ever half deleted.
func (s Store) retire(digest string) error {
	dir := imageDir(s.Dir, digest)
	lock, err := lockFile(filepath.Join(dir, envFile), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		defer lock.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	trash, err := os.MkdirTemp(filepath.Join(s.Dir, scratchDir), "")
	if err != nil {
		return err
	}
	return os.Rename(dir, filepath.Join(trash, "image"))
}

// removeTree is os.RemoveAll for a tree with directories that their owner may not write or read.
func removeTree(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unlockDirectories(root); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// unlockDirectories does not use fs.WalkDir, which refuses names that are not UTF-8.
func unlockDirectories(root *os.Root) error {
	children, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, child := range children {
		if !child.IsDir() {
			continue
		}
		if err := root.Chmod(child.Name(), 0o700); err != nil {
			return err
		}
		below, err := root.OpenRoot(child.Name())
		if err != nil {
			return err
		}
		err = unlockDirectories(below)
		below.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
