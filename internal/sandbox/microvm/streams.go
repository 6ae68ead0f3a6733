//go:build !lean

package microvm

import (
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/sysfile"
)

// streams are a process's pipes on the host, at whose far ends the supervisor stands in for the program.
type streams struct {
	pipes   *stdio.Pipes
	ends    [wire.Channel + 1]*os.File // nil for one that it lacks
	calls   []*call
	outputs [wire.Outputs]output
}

// An output counts what has been passed on to a pipe.
type output struct {
	pipe              *os.File
	delivered         atomic.Int64
	isWriting, isOver atomic.Bool
}

func (o *output) Write(chunk []byte) (int, error) {
	o.isWriting.Store(true)
	defer o.isWriting.Store(false)
	n, err := o.pipe.Write(chunk)
	o.delivered.Add(int64(n))
	return n, err
}

func (s *streams) openStreams(program *sandbox.Program, request *wire.Program) error {
	pipes, theirs, err := stdio.NewPipes(stdio.Options{Merged: request.Merged, Channel: request.Channel, UID: -1})
	if err != nil {
		return err
	}
	defer pipes.Release()
	fds := map[int]int{wire.Stdin: theirs[0], wire.Stdout: theirs[1]}
	if !request.Merged {
		fds[wire.Stderr] = theirs[2]
	}
	if request.Channel {
		fds[wire.Channel] = theirs[3]
	}
	if request.HasLink {
		fds[wire.LinkIn], fds[wire.LinkOut] = sysfile.Descriptor(program.Link[0]), sysfile.Descriptor(program.Link[1])
	}
	if program.Stdin != nil && !request.HasStdinFile {
		fds[wire.Stdin] = sysfile.Descriptor(program.Stdin)
	}
	s.pipes = pipes
	for which, fd := range fds {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			s.closeStreams()
			return err
		}
		_ = unix.SetNonblock(own, true) // so that closing it ends a wait
		s.ends[which] = os.NewFile(uintptr(own), "a stream of the guest's")
	}
	return nil
}

func (s *streams) closeStreams() {
	s.pipes.Close()
	for _, end := range s.ends {
		_ = end.Close() // it may be nil, or closed already
	}
	for _, c := range s.calls {
		c.close()
	}
}

func (p *process) relay() {
	for which := range p.outputs {
		p.outputs[which].pipe = p.ends[which]
	}
	for which, end := range p.ends {
		if end != nil {
			c := p.box.open(wire.Request{Op: wire.Attach, Subject: p.id, Number: int64(which)})
			p.calls = append(p.calls, c)
			go p.relayOne(which, end, c)
		}
	}
}

func (p *process) relayOne(which int, end *os.File, c *call) {
	defer end.Close()
	defer c.close()
	switch which {
	case wire.Stdin, wire.LinkIn:
		_, _ = io.Copy(c.stream, end)
	case wire.Channel:
		go func() {
			_, _ = io.Copy(c.stream, end)
			_ = c.stream.CloseWrite()
		}()
		for {
			var r wire.Reply
			if wire.Receive(c.in, &r) != nil || r.Size <= 0 {
				return
			}
			p.settle(r.Marks)
			if _, err := io.CopyN(end, c.in, r.Size); err != nil {
				return
			}
		}
	default:
		defer p.outputs[which].isOver.Store(true)
		_, _ = io.Copy(&p.outputs[which], c.stream)
	}
}

// settle waits until the pipes have all that the program had written, as they would without a guest.
func (p *process) settle(marks wire.Marks) {
	const onItsWay = wire.MaxPipe + 2*channel.Window
	for i := range p.outputs {
		o := &p.outputs[i]
		if o.pipe != nil && marks[i] > o.delivered.Load()+onItsWay {
			p.box.channel.Fail(wire.ErrMalformed)
		}
		for pause := 50 * time.Microsecond; o.pipe != nil && o.delivered.Load() < marks[i] && !o.isOver.Load(); {
			done := func() {}
			if !o.isWriting.Load() {
				done = p.box.watch.await()
			} else if o.enlarge(); pause == sandbox.CheckInterval && p.isKilled() {
				break // the reader has stalled
			}
			time.Sleep(pause)
			done()
			pause = min(2*pause, sandbox.CheckInterval)
		}
	}
}

// enlarge makes room for what is on its way, so that a slow reader holds up no verdict.
func (o *output) enlarge() {
	if raw, err := o.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
