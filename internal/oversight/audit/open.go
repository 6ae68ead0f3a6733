package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// DefaultPath is $XDG_STATE_HOME/gojail/audit.jsonl, where the variable defaults to ~/.local/state.
func DefaultPath() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home := os.Getenv("HOME")
		if !filepath.IsAbs(home) {
			return "", errors.New("no place for the audit log: set HOME or XDG_STATE_HOME, or pass --audit FILE")
		}
		state = filepath.Join(home, ".local/state")
	}
	return filepath.Join(state, "gojail/audit.jsonl"), nil
}

// file is an open log. It is a bare descriptor: os.File would start the network poller for it.
type file struct {
	fd       int
	path     string // absolute and free of links
	id       fileID
	regular  bool // a regular file that we opened by name
	pipe     bool // a named pipe that we opened by name
	ours     bool // so we may change its mode and rotate it
	canStall bool // a write may wait on a reader
}

type fileID struct{ device, inode uint64 }

func identify(st *unix.Stat_t) fileID { return fileID{st.Dev, st.Ino} }

// trusted reports whether a file of this owner cannot have been planted by another user.
func trusted(owner uint32) bool { return owner == 0 || int(owner) == os.Geteuid() }

const appendFlags = unix.O_APPEND | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK | unix.O_NOFOLLOW

func openFile(path string) (*file, error) {
	if fd, ok := descriptorNamed(path); ok {
		return inherit(fd, path)
	}
	if path == "" || strings.HasSuffix(path, "/") {
		return nil, errors.New("it names a directory: name a file, such as audit.jsonl")
	}
	if !filepath.IsAbs(path) {
		dir, err := unix.Getwd()
		if err != nil {
			return nil, err
		}
		path = dir + "/" + path // Not Join, which is wrong about .. after a link.
	}
	linked := false
	fd, err := createWithoutLinks(path)
	if err != nil { // The rare cases: the first run, a link on the way, or a real failure.
		linked = isLink(path)
		if path, err = resolveTrusted(path); err != nil {
			return nil, err
		}
		if fd, ok := descriptorNamed(path); ok {
			return inherit(fd, path)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		fd, err = createWithoutLinks(path)
		if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // A container's filter may refuse openat2.
			fd, err = unix.Open(path, appendFlags|unix.O_RDWR|unix.O_CREAT, 0o600)
		}
		if err != nil {
			return nil, err
		}
	}
	f := &file{fd: fd, path: path}
	if err := f.vet(linked); err != nil {
		_ = unix.Close(f.fd)
		return nil, err
	}
	return f, nil
}

func createWithoutLinks(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: appendFlags | unix.O_RDWR | unix.O_CREAT, Mode: 0o600, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// vet learns what was opened, and refuses what must not be given a program's output.
func (f *file) vet(linked bool) error {
	var st unix.Stat_t
	if err := unix.Fstat(f.fd, &st); err != nil {
		return err
	}
	kind := st.Mode & unix.S_IFMT
	f.id, f.ours = identify(&st), int(st.Uid) == os.Geteuid()
	f.regular, f.pipe, f.canStall = kind == unix.S_IFREG, kind == unix.S_IFIFO, kind != unix.S_IFREG
	switch {
	case kind == unix.S_IFCHR:
		return nil
	case kind == unix.S_IFBLK:
		return errors.New("it is a disk: name a file")
	case !f.ours && !trusted(st.Uid):
		return fmt.Errorf("it belongs to another user (uid %d), who could read or alter it: name a file of your own", st.Uid)
	case f.pipe:
		return f.stopReading()
	case (linked || st.Nlink > 1) && st.Size > 0 && !beginsWithRecord(f.fd):
		return errors.New("it is a link to a file that is not an audit log: remove the link, or name another file")
	case f.ours && st.Mode&0o7777 != 0o600:
		return os.NewSyscallError("make it private", unix.Fchmod(f.fd, 0o600))
	}
	return nil
}

// stopReading reopens a pipe for writing only. While we count as a reader, records that nobody reads seem written.
func (f *file) stopReading() error {
	fd, err := unix.Open(f.path, appendFlags|unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_ = unix.Close(f.fd)
	f.fd = fd
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || identify(&st) != f.id {
		return errors.New("another program replaced it")
	}
	return nil
}

func beginsWithRecord(fd int) bool {
	var head [len(`{"v":`)]byte
	_, err := unix.Pread(fd, head[:], 0)
	return err == nil && strings.HasPrefix(recordMark, string(head[:]))
}

// descriptorNamed recognises the names of this process's own descriptors.
func descriptorNamed(path string) (fd int, ok bool) {
	switch dir, name := filepath.Split(path); {
	case path == "/dev/stdout":
		return 1, true
	case path == "/dev/stderr":
		return 2, true
	case dir == "/dev/fd/" || dir == "/proc/self/fd/":
		fd, err := strconv.Atoi(name)
		return fd, err == nil
	}
	return 0, false
}

// inherit writes to a descriptor as it is. Whatever lies behind it is not ours to reopen, lock or rotate.
func inherit(fd int, path string) (*file, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	return &file{fd: fd, path: path, canStall: st.Mode&unix.S_IFMT != unix.S_IFREG}, err
}
