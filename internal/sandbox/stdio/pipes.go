package stdio

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sysfile"
)

// Pipes are the supervisor's ends of a jail's streams, all non-blocking.
type Pipes struct {
	Stdin, Stdout *os.File
	Stderr        *os.File // nil if it shares Stdout's pipe
	Channel       *os.File // a socket, if asked for
	theirs        []int
}

// Options say which pipes a jail needs.
type Options struct {
	Merged   bool // stdout and stderr share a pipe, which keeps their order
	Channel  bool
	UID, GID int // the owner, without which the program cannot open /dev/stdout; -1 for the caller
}

// NewPipes also returns the program's ends, which are open until Release.
func NewPipes(o Options) (_ *Pipes, _ sandbox.Streams, err error) {
	p := &Pipes{}
	keep := func(name string, ours, theirs int) (*os.File, int) {
		p.theirs = append(p.theirs, theirs)
		_, _ = unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new pipe
		return os.NewFile(uintptr(ours), name), theirs
	}
	pipe := func(name string, ourEnd int) (*os.File, int) {
		var ends [2]int
		if err != nil {
			return nil, -1
		}
		if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil, -1
		}
		if o.UID >= 0 {
			if err = unix.Fchown(ends[0], o.UID, o.GID); errors.Is(err, unix.EINVAL) {
				err = fmt.Errorf("this user namespace has no uid %d for the jail, which is never root: run gojail as an ordinary user, or map more IDs", o.UID)
			}
		}
		return keep(name, ends[ourEnd], ends[1-ourEnd])
	}
	streams := sandbox.Streams{Channel: -1}
	p.Stdin, streams.Stdin = pipe("stdin", 1)
	p.Stdout, streams.Stdout = pipe("stdout", 0)
	if streams.Stderr = streams.Stdout; !o.Merged {
		p.Stderr, streams.Stderr = pipe("stderr", 0)
	}
	if o.Channel && err == nil {
		var ends [2]int
		if ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
			p.Channel, streams.Channel = keep("channel", ends[0], ends[1])
		}
	}
	if err != nil {
		p.Close()
		return nil, streams, &sandbox.StepError{Step: "create the pipes", Err: err}
	}
	return p, streams, nil
}

// Release closes the program's ends, once the jail has its own copies.
func (p *Pipes) Release() {
	sysfile.Close(p.theirs...)
	p.theirs = nil
}

// Close closes every end.
func (p *Pipes) Close() {
	p.Release()
	for _, file := range [...]*os.File{p.Stdin, p.Stdout, p.Stderr, p.Channel} {
		_ = file.Close() // a nil one only returns an error
	}
}
