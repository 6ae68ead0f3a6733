// Package harvest reaches a box's files from the host: those in /tmp/out, the changes to
// copy-on-write volumes, and any that a caller names. The program chose every name here and may still
// be running, so all is reached by descriptor, one component at a time, and the kernel follows no link.
package harvest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

const (
	// MaxDepth is the deepest nesting of directories that is listed.
	MaxDepth = 32
	// maxTreeDepth is the same for a patch or a fork, which must be whole or fail.
	maxTreeDepth = 128
)

// An entry is a file of any kind, pinned by an O_PATH descriptor. Opening one has no
// effect, even on a FIFO.
type entry struct {
	fd int
	unix.Stat_t
}

func pin(dir int, untrustedName string) (*entry, error) {
	fd, err := unix.Openat2(dir, untrustedName, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		return nil, err
	}
	return own(fd)
}

// repin returns an entry of its own for a descriptor that stays the caller's.
func repin(fd int) (*entry, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return own(copied)
}

func own(fd int) (*entry, error) {
	e := &entry{fd: fd}
	if err := unix.Fstat(fd, &e.Stat_t); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// pinOwn is pin in a directory of the jail's, which the program may have closed to its owner.
func pinOwn(dir int, untrustedName string) (*entry, error) {
	e, err := pin(dir, untrustedName)
	if errors.Is(err, unix.EACCES) && unix.Chmod(procPath(dir), 0o700) == nil {
		return pin(dir, untrustedName)
	}
	return e, err
}

func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (e *entry) close() {
	if e != nil {
		sysfile.Close(e.fd)
	}
}

func (e *entry) is(kind uint32) bool { return e != nil && e.Mode&unix.S_IFMT == kind }

// unlock gives the owner back the right to read a file of the jail's.
func (e *entry) unlock() (relock func()) {
	needed := uint32(0o400)
	if e.is(unix.S_IFDIR) {
		needed = 0o500
	}
	if e.Mode&needed == needed {
		return func() {}
	}
	_ = unix.Chmod(procPath(e.fd), e.Mode&0o777|needed)
	return func() { _ = unix.Chmod(procPath(e.fd), e.Mode&0o1777) }
}

// content reads a regular file, up to the size that it had when it was pinned, or where a link points.
func (e *entry) content() ([]byte, error) {
	if e.is(unix.S_IFLNK) {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(e.fd, "", target)
		return target[:max(n, 0)], err
	}
	file, err := e.open()
	if err != nil {
		return nil, cause(err)
	}
	defer file.Close()
	content := make([]byte, e.Size)
	n, err := io.ReadFull(file, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // it has been cut meanwhile
		err = nil
	}
	return content[:n], cause(err)
}

// cause leaves out a path in /proc, which means nothing to the caller.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// isWhiteout reports whether an entry of an overlay's upper layer stands for a deletion.
func (e *entry) isWhiteout() bool { return e.is(unix.S_IFCHR) && e.Rdev == 0 }

// isOpaque reports whether a directory of an upper layer was removed and made again.
func (e *entry) isOpaque() bool {
	var mark [1]byte
	_, _ = unix.Getxattr(procPath(e.fd), "user.overlay.opaque", mark[:])
	return mark[0] == 'y'
}

// open opens a regular file.
func (e *entry) open() (*os.File, error) { return os.Open(procPath(e.fd)) }

// names lists a directory in order.
func (e *entry) names() (names []string, err error) {
	err = sysfile.EachName(e.fd, ".", func(name []byte) {
		if string(name) != "." && string(name) != ".." {
			names = append(names, string(name))
		}
	})
	slices.Sort(names)
	return names, err
}
