package session

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/oversight/audit"
)

// errVacant means that there is no such session, and that none was started.
var errVacant = errors.New("there is no such session")

// An id stands for a session's name, in its socket's and its marker's.
type id string

func idOf(name string) id {
	sum := fnv.New128a()
	fmt.Fprint(sum, helper.Namespace("self", "user"), helper.Namespace("self", "mnt"), helper.Namespace("self", "net"), name)
	return id(fmt.Sprintf("%x", sum.Sum(nil)))
}

// connect returns a connection to a helper that waits for a request.
func (id id) connect(mayStart bool) (*net.UnixConn, error) {
	address := kind.Address(string(id))
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
		isNew := errors.Is(err, unix.ECONNREFUSED)
		if isNew {
			conn, err = id.start(address, mayStart)
		}
		if errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EAGAIN) { // another first step was quicker; or it is busy
			continue
		} else if err != nil {
			return nil, err
		}
		if err = greet(conn); err == nil {
			return conn, nil
		}
		_ = conn.Close()
		if isNew {
			return nil, fmt.Errorf("its helper did not start: %w", err)
		} else if errors.Is(err, errOtherVersion) {
			return nil, err
		}
	}
	return nil, errors.New("its name is held by a process that is not your helper: choose another")
}

var errOtherVersion = errors.New("another version of gojail has started it: close it with that, or end its " + HelperName + " process")

func greet(conn *net.UnixConn) error {
	if err := helper.CheckPeer(conn); err != nil {
		return err
	}
	var theirs [1]byte
	_, err := io.ReadFull(conn, theirs[:])
	if err == nil && theirs[0] != version {
		return errOtherVersion
	}
	return err
}

// start gives the helper its first connection as stdin, so that no other step's flags can become the session's.
func (id id) start(address string, mayStart bool) (*net.UnixConn, error) {
	listener, err := helper.Bind(address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if id.unmark() == nil {
		return nil, errLost
	} else if !mayStart {
		return nil, errVacant
	}
	if err := unix.Listen(int(listener.Fd()), backlog); err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "the helper"), os.NewFile(uintptr(ends[1]), "the first step")
	defer ours.Close()
	defer theirs.Close()
	if err := kind.Start(theirs, listener); errors.Is(err, helper.ErrTooMany) {
		return nil, fmt.Errorf("you have %d sessions already: end one with --close", kind.Limit)
	} else if err != nil {
		return nil, err
	}
	return unixConn(ours)
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	conn, err := net.FileConn(file)
	if local, isLocal := conn.(*net.UnixConn); isLocal {
		return local, nil
	}
	return nil, errors.Join(err, unix.ENOTSOCK)
}

// A session has an empty file, its marker, until it is closed. One that is there without a helper is of a lost
// session, whose next step must not run: it would have none of the first one's flags, such as the policy.

var errLost = errors.New("it is lost, with its files: it was unused for --session-idle, or its helper was ended. " +
	"The next step starts a new one, so give that the flags again")

func (id id) marker() (string, error) {
	log, err := audit.DefaultPath()
	if err != nil {
		return "", errors.New("set HOME or XDG_STATE_HOME")
	}
	return filepath.Join(filepath.Dir(log), "sessions", string(id)), nil
}

func (id id) mark() error {
	const forgotten = 30 * 24 * time.Hour
	marker, err := id.marker()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(marker), 0o700); err != nil {
		return err
	}
	dir, err := os.OpenRoot(filepath.Dir(marker))
	if err != nil {
		return err
	}
	defer dir.Close()
	others, _ := os.ReadDir(dir.Name())
	for _, other := range others {
		if info, err := other.Info(); err == nil && len(other.Name()) == len(id) && info.Size() == 0 && time.Since(info.ModTime()) > forgotten {
			_ = dir.Remove(other.Name())
		}
	}
	file, err := dir.OpenFile(string(id), os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (id id) unmark() error {
	marker, err := id.marker()
	if err != nil {
		return err
	}
	return os.Remove(marker)
}
