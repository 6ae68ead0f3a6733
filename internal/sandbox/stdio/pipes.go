package stdio

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// Pipes are the supervisor's ends of a process's streams, all non-blocking.
type Pipes struct {
	Stdin, Stdout *os.File
	Stderr        *os.File // nil if it shares Stdout's pipe
	Channel       *os.File // a socket, if asked for
	Terminal      *os.File // the master side, if the program has one in place of Stdin and Stdout
	theirs        []int
}

// Options say which pipes a process needs.
type Options struct {
	Merged   bool // stdout and stderr share a pipe, which keeps their order
	Channel  bool
	UID, GID int // the owner, without which the program cannot open /dev/stdout; -1 for the caller
}

// NewPipes also returns the program's stdin, stdout, stderr and channel, which are open until Release.
func NewPipes(o Options) (_ *Pipes, theirs []int, err error) {
	p := &Pipes{}
	err = p.pipe(&p.Stdin, "stdin", 1, o)
	if err == nil {
		err = p.pipe(&p.Stdout, "stdout", 0, o)
	}
	if err == nil && !o.Merged {
		err = p.pipe(&p.Stderr, "stderr", 0, o)
	}
	if err == nil && o.Channel {
		err = p.socket()
	}
	if err != nil {
		p.Close()
		return nil, nil, err
	}
	if o.Merged {
		return p, slices.Concat(p.theirs[:2], p.theirs[1:]), nil
	}
	return p, p.theirs, nil
}

func (p *Pipes) pipe(ours **os.File, name string, ourEnd int, o Options) error {
	var ends [2]int
	err := unix.Pipe2(ends[:], unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	*ours = p.keep(name, ends[ourEnd], ends[1-ourEnd])
	if o.UID >= 0 {
		err = unix.Fchown(ends[0], o.UID, o.GID)
	}
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("this user namespace has no uid %d for the jail, which is never root: "+
			"run gojail as an ordinary user, or map more IDs", o.UID)
	}
	return err
}

func (p *Pipes) socket() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		p.Channel = p.keep("channel", ends[0], ends[1])
	}
	return err
}

func (p *Pipes) keep(name string, ours, theirs int) *os.File {
	p.theirs = append(p.theirs, theirs)
	return nonBlocking(ours, name)
}

func nonBlocking(fd int, name string) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new pipe
	return os.NewFile(uintptr(fd), name)
}

// AdoptChannel takes another socket in place of Channel.
func (p *Pipes) AdoptChannel(fd int) {
	_ = p.Channel.Close()
	p.Channel = nonBlocking(fd, "channel")
}

// Release closes the program's ends, once the box has its own copies.
func (p *Pipes) Release() {
	sysfile.Close(p.theirs...)
	p.theirs = nil
}

// Close closes every end.
func (p *Pipes) Close() {
	p.Release()
	for _, file := range [...]*os.File{p.Stdin, p.Stdout, p.Stderr, p.Channel, p.Terminal} {
		_ = file.Close() // a nil one only returns an error
	}
}
