package harvest

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
)

// makeDirectory does not accept a link in its place, which could lead the copy elsewhere.
func makeDirectory(target *os.Root, name string) error {
	err := target.Mkdir(name, 0o777)
	if info, statErr := target.Lstat(name); errors.Is(err, fs.ErrExist) && statErr == nil && info.IsDir() {
		return nil
	}
	return err
}

// ReplaceFile never writes through what was there before, which may be a link or a FIFO, and
// keeps it until the new file is whole.
func ReplaceFile(target *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	draft := path.Join(path.Dir(name), draftName())
	file, err := target.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return aboutFile(name, err)
	}
	_, err = io.Copy(file, content)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = rename(target, draft, name)
	}
	if err != nil {
		_ = target.Remove(draft)
	}
	return aboutFile(name, err)
}

func draftName() string { return ".gojail-" + strconv.FormatUint(rand.Uint64(), 16) }

// rename replaces an empty directory too.
func rename(target *os.Root, from, to string) error {
	if info, err := target.Lstat(to); err == nil && info.IsDir() {
		if err := target.Remove(to); err != nil {
			return err
		}
	}
	return target.Rename(from, to)
}

// aboutFile names the file that the user knows, and not its draft.
func aboutFile(name string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: "write", Path: name, Err: cause.Err}
	}
	return err
}
