package gvisor

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
)

// A socket is the supervisor's end of a connection into the shell or the guest.
type socket struct{ *os.File }

func newSocket(name string) (_ socket, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return socket{}, -1, &sandbox.StepError{Step: "create the", Object: name, Err: err}
	}
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	return socket{os.NewFile(uintptr(pair[0]), name)}, pair[1], nil
}

// send sends a script, and then the descriptors that it receives.
func (s socket) send(script [][]byte, fds ...int) error {
	for _, part := range script {
		if _, err := s.Write(part); err != nil {
			return lost(err)
		}
	}
	if len(fds) == 0 {
		return nil
	}
	raw, _ := s.SyscallConn() // fails only for a nil file
	var err error
	waitErr := raw.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
		return err != unix.EAGAIN
	})
	return lost(errors.Join(waitErr, err))
}

func (s socket) receive(message []byte) error {
	_, err := io.ReadFull(s, message)
	return lost(err)
}

func lost(err error) error {
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return sandbox.ErrLost
}
