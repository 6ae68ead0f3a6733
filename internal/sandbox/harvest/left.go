package harvest

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Left is an output directory whose files are to be read later. It keeps the jail's tmpfs,
// though not the jail, until it is closed.
type Left struct{ dir *os.File }

func leave(top *entry) (*Left, error) {
	fd, err := unix.FcntlInt(uintptr(top.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Left{os.NewFile(uintptr(fd), "the output directory")}, nil
}

// Open returns up to size bytes of a file that Collect found. If a session's thread has removed
// it since, or put anything else than a file there, that is none.
func (l *Left) Open(untrustedPath string, size int64) io.ReadCloser {
	file, err := l.open(untrustedPath)
	if err != nil {
		return io.NopCloser(failure(err))
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, size), file}
}

func (l *Left) open(untrustedPath string) (*os.File, error) {
	e := &entry{fd: -1}
	defer func() { e.close() }()
	dir := int(l.dir.Fd())
	for name := range strings.SplitSeq(untrustedPath, "/") { // the whole may be longer than PATH_MAX
		next, err := pin(dir, name)
		if err != nil {
			return nil, err
		}
		e.close()
		e, dir = next, next.fd
	}
	if !e.is(unix.S_IFREG) {
		return nil, unix.ENOENT
	}
	return e.open()
}

// failure reads as empty if the program can have caused err, and as err if the host has.
func failure(err error) io.Reader {
	reader, writer := io.Pipe()
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES) {
		err = nil
	}
	writer.CloseWithError(err)
	return reader
}

// Close lets the tmpfs go, unless l is nil.
func (l *Left) Close() {
	if l != nil {
		_ = l.dir.Close()
	}
}
