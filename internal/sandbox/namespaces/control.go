package namespaces

import (
	"io"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// control is the supervisor's end of the socket that package pid1 describes.
type control struct {
	file *os.File
	raw  syscall.RawConn
}

func (c *control) open() (theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, &sandbox.StepError{Step: "create the control socket", Err: err}
	}
	if err := c.adopt(pair[0]); err != nil {
		sysfile.Close(pair[1])
		return -1, err
	}
	return pair[1], nil
}

func (c *control) adopt(fd int) (err error) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new socket
	c.file = os.NewFile(uintptr(fd), "control socket")
	c.raw, err = c.file.SyscallConn()
	return err
}

func (c *control) close() {
	if c.file != nil {
		_ = c.file.Close()
	}
}

func (c *control) send(parts [][]byte) error { return c.write(parts, nil) }

func (c *control) sendDescriptors(fds []int) error {
	for message := range slices.Chunk(fds, script.MaxDescriptors) {
		if err := c.write([][]byte{{0}}, unix.UnixRights(message...)); err != nil {
			return err
		}
	}
	return nil
}

func (c *control) write(parts [][]byte, rights []byte) (err error) {
	waitErr := c.raw.Write(func(fd uintptr) bool {
		for len(parts) > 0 {
			var n int
			if n, err = unix.SendmsgBuffers(int(fd), parts, rights, nil, unix.MSG_NOSIGNAL); err != nil {
				return err != unix.EAGAIN
			}
			for len(parts) > 0 && n >= len(parts[0]) {
				n, parts = n-len(parts[0]), parts[1:]
			}
			if len(parts) > 0 {
				parts[0] = parts[0][n:]
			}
		}
		return true
	})
	switch {
	case waitErr != nil:
		return waitErr
	case err == unix.EPIPE || err == unix.ECONNRESET:
		return sandbox.ErrLost
	case err != nil:
		return &sandbox.StepError{Step: "instruct init", Err: err}
	}
	return nil
}

// receive returns the next report and the descriptors that came with it.
func (c *control) receive() (report pid1.Report, fds []int, err error) {
	body := unsafe.Slice((*byte)(unsafe.Pointer(&report)), unsafe.Sizeof(report))
	var rights [unix.SizeofCmsghdr + 4*(script.MaxDescriptors+1)]byte
	var n, rightsLength, flags int
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, rightsLength, flags, _, err = unix.Recvmsg(int(fd), body, rights[:], unix.MSG_CMSG_CLOEXEC)
		return err != unix.EAGAIN
	})
	if waitErr != nil {
		return report, nil, waitErr
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:max(rightsLength, 0)]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	switch {
	case err == unix.ECONNRESET || err == nil && n == 0:
		return report, nil, sandbox.ErrLost
	case err == nil && flags&unix.MSG_CTRUNC != 0:
		err = unix.EMFILE
	case err == nil && n < len(body):
		err = io.ErrUnexpectedEOF
	case err == nil:
		return report, fds, nil
	}
	sysfile.Close(fds...)
	return report, nil, &sandbox.StepError{Step: "hear from init", Err: err}
}
