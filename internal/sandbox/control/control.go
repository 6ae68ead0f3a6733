// Package control is the supervisor's end of the socket that package pid1 describes.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// exchangeLimit bounds the wait for a step that hangs, as on a dead network filesystem.
const exchangeLimit = time.Minute

// A Conn sends scripts and receives reports.
type Conn struct {
	Script *script.Script // what has been written since the last Send
	File   *os.File
	Last   pid1.Report // the latest, but for Tracing and Failed

	raw      syscall.RawConn
	expected [pid1.Expired + 1][]Handle // by the kind of report
}

// A Handle is a descriptor in the box, and what takes the supervisor's copy of it.
type Handle struct {
	FD   script.FD
	Take func(fd int)
}

// New returns a Conn on which a script can be written before it has a socket.
func New() *Conn { return &Conn{Script: script.New()} }

// Open makes the socket, and returns its other end.
func (c *Conn) Open() (theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, &sandbox.StepError{Step: "create the control socket", Err: err}
	}
	c.Adopt(pair[0])
	return pair[1], nil
}

// Adopt takes a socket that has been made already.
func (c *Conn) Adopt(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new socket
	c.File = os.NewFile(uintptr(fd), "control socket")
	c.raw, _ = c.File.SyscallConn() // fails only for a nil file
}

// Close hangs up, upon which init exits.
func (c *Conn) Close() { _ = c.File.Close() }

// Report adds a report to the script. Next gives its descriptors to the handles.
func (c *Conn) Report(kind uint32, handles ...Handle) {
	fds := make([]script.FD, len(handles))
	for i, handle := range handles {
		fds[i] = handle.FD
	}
	c.Expect(kind, handles...)
	c.Script.Step("report to the supervisor", "")
	c.Script.Report(kind, fds...)
}

// Expect is for a report that init makes without a script.
func (c *Conn) Expect(kind uint32, handles ...Handle) { c.expected[kind] = handles }

// Send sends what has been written, and the descriptors that it receives.
func (c *Conn) Send(fds ...int) error {
	if err := c.write(c.Script.Flush(), nil); err != nil {
		return err
	}
	for message := range slices.Chunk(fds, script.MaxDescriptors) {
		if err := c.Pass(0, message...); err != nil {
			return err
		}
	}
	return nil
}

// Pass sends one byte with descriptors.
func (c *Conn) Pass(word byte, fds ...int) error {
	return c.write([][]byte{{word}}, unix.UnixRights(fds...))
}

func (c *Conn) write(parts [][]byte, rights []byte) (err error) {
	waitErr := c.raw.Write(func(fd uintptr) bool {
		for len(parts) > 0 {
			var n int
			n, err = unix.SendmsgBuffers(int(fd), parts, rights, nil, unix.MSG_NOSIGNAL)
			if err != nil {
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
	case err == unix.ETOOMANYREFS: // whose own text names no cause
		cause := fmt.Errorf("too many open files of this user's are in flight on sockets (%w)", err)
		return &sandbox.StepError{Step: "instruct init", Err: cause}
	case err != nil:
		return &sandbox.StepError{Step: "instruct init", Err: err}
	}
	return nil
}

func (c *Conn) receive() (_ pid1.Report, fds []int, err error) {
	var report [1]pid1.Report
	var rights [unix.SizeofCmsghdr + 4*(script.MaxDescriptors+1)]byte
	var n, rightsLength, flags int
	body := script.Bytes(report[:]...)
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, rightsLength, flags, _, err = unix.Recvmsg(int(fd), body, rights[:], unix.MSG_CMSG_CLOEXEC)
		return err != unix.EAGAIN
	})
	if waitErr != nil {
		return report[0], nil, waitErr
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:max(rightsLength, 0)]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	kind := int(report[0].Kind)
	switch {
	case err == unix.ECONNRESET || err == nil && n == 0:
		return report[0], nil, sandbox.ErrLost
	case err != nil:
	case flags&unix.MSG_CTRUNC != 0:
		err = unix.EMFILE
	case n < len(body):
		err = io.ErrUnexpectedEOF
	case kind >= len(c.expected) || len(fds) != len(c.expected[kind]):
		err = unix.EPROTO
	default:
		return report[0], fds, nil
	}
	sysfile.Close(fds...)
	return report[0], nil, &sandbox.StepError{Step: "hear from init", Err: err}
}

// Next takes in one report. A Failed one is returned as an error.
func (c *Conn) Next() error {
	report, fds, err := c.receive()
	if err != nil {
		return err
	}
	for i, handle := range c.expected[report.Kind] {
		handle.Take(fds[i])
	}
	c.expected[report.Kind] = nil
	switch {
	case report.Kind == pid1.Failed:
		return c.failure(report)
	case report.Kind >= pid1.Exited && c.Last.Kind < pid1.Started: // killed before it became the program
		return sandbox.ErrLost
	case report.Kind != pid1.Tracing:
		c.Last = report
	}
	return nil
}

func (c *Conn) failure(report pid1.Report) error {
	step := &sandbox.StepError{Err: syscall.Errno(report.Value)}
	step.Step, step.Object = c.Script.StepName(report.Step)
	if report.Value == 0 {
		step.Err = errors.New("it did not fit, or the kernel gave an unexpected answer")
	} else if report.Step == 0 && report.Value == int64(unix.EPROTO) {
		step.Err = errors.New("the Executable is another version of gojail than this program was built with")
	}
	return step
}

// Await takes in reports up to one of the given kind.
func (c *Conn) Await(kind uint32) (err error) {
	for c.Last.Kind < kind && err == nil {
		err = c.Next()
	}
	return err
}

// AwaitEnd waits that long for the last report. If it is not over, there is no error.
func (c *Conn) AwaitEnd(wait time.Duration) (over bool, _ error) {
	_ = c.File.SetReadDeadline(time.Now().Add(wait))
	err := c.Await(pid1.Exited)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return true, err
}

// Outcome is what the last report says of a program whose Started report is given.
func (c *Conn) Outcome(started pid1.Report) sandbox.Outcome {
	last := c.Last
	outcome := sandbox.Outcome{End: sandbox.Finished, Status: syscall.WaitStatus(last.Value)}
	outcome.Wall = time.Duration((last.Time[0]-started.Time[0])*1e9 + last.Time[1] - started.Time[1])
	if last.Kind == pid1.Expired {
		outcome.End = sandbox.Timeout
	}
	return outcome
}

// Exchange runs a part of the set-up, which ctx can interrupt and which has a minute.
func (c *Conn) Exchange(ctx context.Context, exchange func() error) error {
	_ = c.File.SetDeadline(time.Now().Add(exchangeLimit))
	undisturbed := context.AfterFunc(ctx, func() { _ = c.File.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !undisturbed() {
		return context.Cause(ctx)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &sandbox.StepError{Step: "set up the jail", Err: errors.New("init did not finish within a minute")}
	}
	return err
}
