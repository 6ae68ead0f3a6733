// Package imagestore keeps unpacked images on disk.
//
//	image, err := imagestore.Open(dir, "python:3.12-slim")
//	defer image.Close() // once the jail has ended
//
// Open is on the start-up path of a jail, so this package decodes no JSON and verifies
// nothing: package imageimport does both before an image gets here.
//
//	catalog          the format version and every name; replaced whole, by rename
//	images/HEX/root  the tree of the image whose manifest has that digest
//	images/HEX/env   its variables, each ended by NUL; a jail holds a shared lock on it
//	tmp/NAME         an import or a deletion under way, locked by its process
//
// Writers lock the store's directory. Readers never wait for them.
package imagestore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	catalogFile = "catalog"
	imagesDir   = "images"
	scratchDir  = "tmp"
	treeDir     = "root"
	envFile     = "env"
)

// DefaultDir is $XDG_DATA_HOME/gojail/images.
func DefaultDir() (string, error) {
	data := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(data) { // The XDG specification says to ignore a relative path.
		home := os.Getenv("HOME")
		if !filepath.IsAbs(home) {
			return "", errors.New("cannot find the image store: set XDG_DATA_HOME or HOME to an absolute path")
		}
		data = filepath.Join(home, ".local", "share")
	}
	return filepath.Join(data, "gojail", "images"), nil
}

// Image is a stored image whose tree stays in place until Close.
type Image struct {
	Root   string   // the unpacked tree, all of it owned by the store's owner
	Digest string   // of the manifest
	Env    []string // NAME=VALUE

	lock *os.File
}

// Open finds ref, a NAME[:TAG][@DIGEST], in the store at dir. Beside a digest, the tag is ignored.
func Open(dir, ref string) (*Image, error) {
	wanted, err := ParseReference(ref)
	if err != nil {
		return nil, err
	}
	entries, err := readCatalog(dir, wanted.Repository+"\t")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.Matches(wanted) {
			continue
		}
		image, err := openImage(dir, entry.Digest)
		if !errors.Is(err, fs.ErrNotExist) {
			return image, err
		}
	}
	return nil, notStored(wanted, entries)
}

// Close lets a removed image's files be deleted.
func (i *Image) Close() error { return i.lock.Close() }

func notStored(wanted Reference, entries []Entry) error {
	var mismatch string
	if i := slices.IndexFunc(entries,
		func(e Entry) bool { return e.Tag == wanted.Tag && e.Tag != "" && !e.Matches(wanted) }); i >= 0 {
		mismatch = fmt.Sprintf(" (the stored %s has another digest, %s)", entries[i].Reference(), entries[i].Digest)
	}
	return fmt.Errorf("image %s is not in the store%s, and a run never pulls: fetch it with `gojail image pull %[1]s`",
		wanted, mismatch)
}

func imageDir(dir, digest string) string {
	return filepath.Join(dir, imagesDir, strings.TrimPrefix(digest, digestPrefix))
}

// openImage reports an image that is being deleted as fs.ErrNotExist.
func openImage(dir, digest string) (*Image, error) {
	path := imageDir(dir, digest)
	lock, err := lockFile(filepath.Join(path, envFile), unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, fmt.Errorf("open the stored image: %w", err)
	}
	text, err := io.ReadAll(lock)
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("read the stored image: %w", err)
	}
	env := strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
	return &Image{Root: filepath.Join(path, treeDir), Digest: digest, Env: env, lock: lock}, nil
}
