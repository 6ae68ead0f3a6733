package harvest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/rootfs"
)

// CopyFrom gives a new box what another of the same plan has written to memory. An overlay gets its
// changes through its own mount, since the kernel does not expect its layers to change beneath it.
func (f *Files) CopyFrom(ctx context.Context, other Access) error {
	source := other.(*Files) // of the same back end
	return f.Owner.act(func() error {
		batch := filler{ctx: ctx, files: f}
		defer batch.drop()
		for i, from := range source.Scratch {
			if !from.Writable {
				continue
			}
			c := copier{batch: &batch, mount: f.Scratch[i], linked: map[uint64]string{}}
			if volume := f.volume(from.Target); volume != nil {
				c.mount = volume.Mount
			}
			if err := c.whole(from); err != nil {
				return err
			}
		}
		return batch.flush()
	})
}

// A copier copies one mount.
type copier struct {
	batch  *filler
	mount  Mount             // the new box's
	linked map[uint64]string // the first copy of each file that has several names, by inode
}

func (c *copier) whole(from Mount) error {
	name := "."
	if from.Kind == rootfs.Overlay {
		name = "upper"
	}
	source, err := pinOwn(from.FD, name)
	defer source.close()
	if err != nil {
		return c.failure(".", err)
	}
	target, err := repin(c.mount.FD)
	defer target.close()
	if err != nil {
		return c.failure(".", err)
	}
	if !from.IsFile {
		return c.directory(source, target, ".", 1)
	}
	_ = unix.Chmod(procPath(target.fd), 0o600)
	file, err := os.OpenFile(procPath(target.fd), os.O_WRONLY|os.O_TRUNC, 0)
	if err == nil {
		_ = file.Chmod(os.FileMode(source.Mode & 0o777))
		err = c.fill(source, file)
	}
	return c.failure(".", cause(err))
}

func (c *copier) failure(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot copy %s: %w", path.Join(c.mount.Target, name), ExplainFull(c.mount.Mount, cause(err)))
}

func (c *copier) directory(source, target *entry, at string, depth int) error {
	defer source.unlock()()
	names, err := source.names()
	if depth > maxTreeDepth {
		err = tooDeep(maxTreeDepth)
	}
	if err != nil {
		return c.failure(at, err)
	}
	if target.Mode&0o700 != 0o700 {
		_ = unix.Chmod(procPath(target.fd), 0o700)
	}
	for _, name := range names {
		if err := c.entry(source, target, path.Join(at, name), depth); err != nil {
			return err
		}
	}
	_ = unix.Chmod(procPath(target.fd), source.Mode&0o1777) // it may be another user's, and then is as it was
	setTimes(procPath(target.fd), source)
	return nil
}

// setTimes keeps build tools from taking everything for new.
func setTimes(name string, source *entry) {
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{source.Atim, source.Mtim}, 0)
}

func (c *copier) entry(sourceDir, targetDir *entry, at string, depth int) error {
	name := path.Base(at)
	source, err := pin(sourceDir.fd, name)
	defer source.close()
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EXDEV) { // just removed, or a mount point
		return nil
	} else if err != nil {
		return c.failure(at, err)
	}
	isDir := source.is(unix.S_IFDIR)
	if c.mount.Kind == rootfs.Overlay && (!isDir || source.isOpaque()) {
		err = removeAll(targetDir, name, depth)
	} else if err = unix.Unlinkat(targetDir.fd, name, 0); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EISDIR) && isDir {
		err = nil
	} else if errors.Is(err, unix.EISDIR) {
		err = removeAll(targetDir, name, depth)
	}
	if errors.Is(err, unix.EBUSY) { // the mount point of a file
		return nil
	} else if err != nil || !isDir {
		return c.failure(at, errors.Join(err, c.file(source, targetDir, at)))
	}
	target, err := makeDir(targetDir, name, 0o700)
	defer target.close()
	if errors.Is(err, unix.EXDEV) {
		return nil
	} else if err != nil {
		return c.failure(at, err)
	}
	return c.directory(source, target, at, depth+1)
}

// file copies anything but a directory. A socket is of no use without its process.
func (c *copier) file(source, dir *entry, at string) error {
	name := path.Base(at)
	switch {
	case source.is(unix.S_IFLNK):
		target, err := source.content()
		if err == nil {
			err = unix.Symlinkat(string(target), dir.fd, name)
		}
		return err
	case source.is(unix.S_IFIFO):
		return unix.Mkfifoat(dir.fd, name, source.Mode&0o777)
	case !source.is(unix.S_IFREG):
		return nil
	case c.linked[source.Ino] != "" && unix.Linkat(c.mount.FD, c.linked[source.Ino], dir.fd, name, 0) == nil:
		return nil
	case source.Nlink > 1:
		c.linked[source.Ino] = at
	}
	file, err := create(dir, name, source.Mode&0o777)
	if err != nil {
		return err
	}
	return c.fill(source, file)
}

// fill takes over the target, and leaves holes as holes.
func (c *copier) fill(source *entry, target *os.File) error {
	defer source.unlock()()
	from, err := source.open()
	if err != nil {
		return errors.Join(err, target.Close())
	}
	c.batch.pending = append(c.batch.pending, unfilled{from, func() error { return nil }}) // to be closed with it
	extents := dataOf(from, source.Size, source.Blocks)
	return c.batch.add(&c.mount, target, extents, func() (err error) {
		end := int64(0)
		for _, e := range extents {
			if _, err := io.CopyBuffer(io.NewOffsetWriter(target, e.Offset), io.NewSectionReader(from, e.Offset, e.Length),
				make([]byte, min(e.Length, 256<<10))); err != nil {
				return err
			}
			end = e.Offset + e.Length
		}
		if end < source.Size {
			err = target.Truncate(source.Size)
		}
		setTimes(procPath(int(target.Fd())), source)
		return err
	})
}

func dataOf(file *os.File, size, blocks int64) (extents []Extent) {
	if size > 0 && blocks*512 >= size {
		return []Extent{{Length: size}}
	}
	for at := int64(0); at < size; {
		start, err := file.Seek(at, unix.SEEK_DATA)
		if err == nil {
			at, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil || start >= min(at, size) {
			break
		}
		extents = append(extents, Extent{Offset: start, Length: min(at, size) - start})
	}
	return extents
}

func removeAll(dir *entry, name string, depth int) error {
	err := unix.Unlinkat(dir.fd, name, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	} else if depth > maxTreeDepth {
		return tooDeep(maxTreeDepth)
	}
	inner, err := pin(dir.fd, name)
	defer inner.close()
	if err != nil {
		return err
	}
	if inner.Mode&0o700 != 0o700 {
		_ = unix.Chmod(procPath(inner.fd), 0o700)
	}
	names, err := inner.names()
	for i := 0; i < len(names) && err == nil; i++ {
		err = removeAll(inner, names[i], depth+1)
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(dir.fd, name, unix.AT_REMOVEDIR)
}
