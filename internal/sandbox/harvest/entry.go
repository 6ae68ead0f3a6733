// Package harvest reads what a program left behind: the files in /tmp/out, and its changes
// to copy-on-write volumes. The program chose every name here and may still be running, so
// all is reached by descriptor, one component at a time, and no link is followed.
package harvest

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// MaxDepth is the deepest nesting of directories that is looked into.
const MaxDepth = 32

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
func (e *entry) unlock() {
	needed := uint32(0o400)
	if e.is(unix.S_IFDIR) {
		needed = 0o500
	}
	if e.Mode&needed != needed {
		_ = unix.Chmod(procPath(e.fd), e.Mode&0o777|needed)
	}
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
