package imageimport

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// tree is a root filesystem being built. Links in a name's parents mean what they would in the jail:
// securejoin resolves them as if the tree were /. Every change then goes through os.Root, which
// by itself keeps it inside. The last element of a name is never followed.
//
// It sets no owners and no extended attributes, and so no file capabilities.
type tree struct {
	root   *os.Root
	budget *budget

	// Directories stay writable until finish, or only root could fill a read-only one.
	directories map[string]attributes
	omitted     map[string]bool

	lastParent struct{ name, resolved string } // entries come grouped by directory
	buffer     []byte
}

type attributes struct {
	mode     fs.FileMode
	modified time.Time // Python's bytecode caches depend on it
}

// attributesOf leaves out setuid and setgid.
func attributesOf(header *tar.Header) attributes {
	return attributes{mode: header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky), modified: header.ModTime}
}

func impliedDirectory() attributes { return attributes{mode: 0o755} }

func openTree(dir string, limit *budget) (*tree, error) {
	root, err := os.OpenRoot(dir)
	return &tree{
		root: root, budget: limit, buffer: make([]byte, 64<<10),
		directories: map[string]attributes{".": impliedDirectory()}, omitted: map[string]bool{},
	}, err
}

func (t *tree) close() { t.root.Close() }

// resolve returns a path without links for the directory dir, which need not exist.
func (t *tree) resolve(dir string) (string, error) {
	full, err := securejoin.SecureJoinVFS(t.root.Name(), dir, &boundedLookups{})
	if err != nil {
		return "", err
	}
	resolved, err := filepath.Rel(t.root.Name(), full)
	if err != nil {
		return "", err
	}
	return resolved, checkPathSize(resolved)
}

// boundedLookups stops a chain of long links from costing half a million system calls for each entry.
type boundedLookups struct{ done int }

func (b *boundedLookups) Lstat(name string) (fs.FileInfo, error) {
	b.done++
	if b.done > maxLookups {
		return nil, fmt.Errorf("its links take more than the limit of %d steps to follow", maxLookups)
	}
	return os.Lstat(name)
}

func (*boundedLookups) Readlink(name string) (string, error) { return os.Readlink(name) }

func (t *tree) locate(name string) (string, error) {
	parent, err := t.resolve(path.Dir(name))
	return path.Join(parent, path.Base(name)), err
}

func (t *tree) isDirectory(name string) bool {
	located, err := t.locate(name)
	if err != nil {
		return false
	}
	info, err := t.root.Lstat(located)
	return err == nil && info.IsDir()
}

func (t *tree) remove(name string) error {
	located, err := t.locate(name)
	if err != nil {
		return err
	}
	return t.removeLocated(located)
}

func (t *tree) removeLocated(located string) error {
	t.lastParent.name = ""
	if err := t.root.RemoveAll(located); !securejoin.IsNotExist(err) {
		return err
	}
	return nil
}

func (t *tree) empty(dir string) error {
	resolved, err := t.resolve(dir)
	if err != nil || !t.isDirectory(resolved) {
		return err
	}
	children, err := t.children(resolved)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := t.removeLocated(path.Join(resolved, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) children(dir string) ([]fs.DirEntry, error) {
	file, err := t.root.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(-1)
}

// locateMakingParents is locate for a name about to be created.
func (t *tree) locateMakingParents(name string) (string, error) {
	if dir := path.Dir(name); dir != t.lastParent.name {
		resolved, err := t.resolve(dir)
		if err != nil {
			return "", err
		}
		parent := "."
		for element := range strings.SplitSeq(resolved, "/") {
			parent = path.Join(parent, element)
			if made, err := t.makeDirectory(parent); err != nil {
				return "", err
			} else if made {
				t.directories[parent] = impliedDirectory()
				if err := t.budget.spend(0, nameCost(parent)); err != nil {
					return "", err
				}
			}
		}
		t.lastParent.name, t.lastParent.resolved = dir, resolved
	}
	return path.Join(t.lastParent.resolved, path.Base(name)), nil
}

// makeDirectory keeps a directory that is there, and replaces anything else.
func (t *tree) makeDirectory(located string) (made bool, err error) {
	if info, err := t.root.Lstat(located); err == nil && info.IsDir() {
		return false, nil
	}
	return true, t.replace(located, func() error { return t.root.Mkdir(located, 0o700) })
}

// replace never writes into an existing file, which would change its other hard links too.
func (t *tree) replace(located string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := t.removeLocated(located); err != nil {
		return err
	}
	return create()
}

func (t *tree) putDirectory(name string, attrs attributes) error {
	located, err := t.locateMakingParents(name)
	if err != nil {
		return err
	}
	if err := t.budget.spend(0, max(0, nameCost(located)-nameCost(name))); err != nil { // Links may have lengthened it.
		return err
	}
	t.directories[located] = attrs
	_, err = t.makeDirectory(located)
	return err
}

func (t *tree) putSymlink(name, target string) error {
	located, err := t.locateMakingParents(name)
	if err != nil {
		return err
	}
	return t.replace(located, func() error { return t.root.Symlink(target, located) })
}

func (t *tree) putHardLink(name, target string) error {
	located, err := t.locateMakingParents(name)
	if err != nil {
		return err
	}
	original, err := t.locate(target)
	if err != nil || original == located {
		return err
	}
	err = t.replace(located, func() error { return t.root.Link(original, located) })
	if securejoin.IsNotExist(err) && t.omitted[target] {
		return t.omit(name)
	} else if err != nil {
		return fmt.Errorf("hard link to %.200q, which must be an earlier file of the image: %w", target, err)
	}
	return nil
}

// omit stands for a device or a FIFO: it hides what was there, and is not made.
func (t *tree) omit(name string) error {
	t.omitted[name] = true
	if _, err := t.locateMakingParents(name); err != nil {
		return err
	}
	return t.remove(name)
}

func (t *tree) putFile(name string, attrs attributes, content io.Reader) error {
	located, err := t.locateMakingParents(name)
	if err != nil {
		return err
	}
	var file *os.File
	err = t.replace(located, func() (err error) {
		file, err = t.root.OpenFile(located, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	size, err := io.CopyBuffer(&sparseWriter{file: file}, content, t.buffer)
	if err := errors.Join(err, file.Truncate(size), file.Close()); err != nil {
		return err
	}
	return t.setAttributes(located, attrs)
}

// sparseWriter leaves a hole for each write of zeros, so that a sparse file stays small.
type sparseWriter struct {
	file   *os.File
	offset int64
}

func (w *sparseWriter) Write(p []byte) (n int, err error) {
	n = bytes.Count(p, []byte{0})
	if n < len(p) {
		n, err = w.file.WriteAt(p, w.offset)
	}
	w.offset += int64(n)
	return n, err
}

func (t *tree) setAttributes(located string, attrs attributes) error {
	if err := t.root.Chtimes(located, attrs.modified, attrs.modified); err != nil {
		return err
	}
	return t.root.Chmod(located, attrs.mode)
}

// finish gives the directories their modes and times, deepest first.
func (t *tree) finish() error { return t.finishDirectory(".") }

func (t *tree) finishDirectory(dir string) error {
	children, err := t.children(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		if child.IsDir() {
			if err := t.finishDirectory(path.Join(dir, child.Name())); err != nil {
				return err
			}
		}
	}
	return t.setAttributes(dir, t.directories[dir])
}
