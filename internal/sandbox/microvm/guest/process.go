package guest

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

type process struct {
	sandbox.Process
	outputs [wire.Outputs]output
	linkIn  *os.File
	ended   chan struct{}
}

// run answers Start.
func (s *server) run(c *call) {
	p := &process{ended: make(chan struct{})}
	if err := s.start(c, p); err != nil {
		c.conclude(err)
		return
	}
	p.outputs[wire.Stdout].pipe, p.outputs[wire.Stderr].pipe = p.Streams().Stdout, p.Streams().Stderr
	s.mutex.Lock()
	s.processes[c.Subject] = p
	s.mutex.Unlock()
	_ = c.reply(wire.Reply{More: true})
	outcome := p.Wait()
	reply := wire.Reply{End: outcome.End, Status: outcome.Status, Error: wire.ErrorOf(outcome.Err), Usage: outcome.Usage, Marks: p.marks()}
	close(p.ended)
	_ = c.reply(reply)
}

func (s *server) start(c *call, p *process) (err error) {
	var w wire.Program
	if err := gob.NewDecoder(c.in).Decode(&w); err != nil {
		return err
	}
	program := &sandbox.Program{
		Paths: w.Paths, Args: w.Args, Env: w.Env, Dir: w.Dir, Limits: w.Limits, Sizes: w.Sizes,
		Merged: w.Merged, Channel: w.Channel, Background: w.Background,
	}
	if program.Files, err = wire.ReceiveFiles(c.in); err != nil {
		return err
	}
	defer giveBack(program.Files, w.StdinSize)()
	if w.HasStdinFile {
		stdin := make([]byte, w.StdinSize)
		if _, err := io.ReadFull(c.in, stdin); err != nil {
			return err
		}
		if program.Stdin, _, err = stdio.CopyToFile(bytes.NewReader(stdin), 0); err != nil {
			return err
		}
		defer program.Stdin.Close()
	}
	if w.HasLink {
		program.Link = make([]*os.File, 2)
		if program.Link[0], p.linkIn, err = os.Pipe(); err != nil {
			return err
		}
		if p.outputs[wire.LinkOut].pipe, program.Link[1], err = os.Pipe(); err != nil {
			return err
		}
		for _, theirs := range program.Link {
			theirs.Fd() // which makes it block
			defer theirs.Close()
		}
	}
	p.Process, err = s.box.Start(context.Background(), program)
	return err
}

// giveBack returns what frees the memory of large inputs, which the program may need.
func giveBack(files []sandbox.File, size int64) func() {
	for _, file := range files {
		size += int64(len(file.Content))
	}
	if size < 4<<20 {
		return func() {}
	}
	return func() {
		clear(files)
		debug.FreeOSMemory()
	}
}

func (s *server) serveProcess(c *call) {
	s.mutex.Lock()
	p := s.processes[c.Subject]
	if c.Op == wire.Close {
		delete(s.processes, c.Subject)
	}
	s.mutex.Unlock()
	var r wire.Reply
	switch {
	case p == nil && c.Op == wire.Attach:
		return
	case p == nil:
	case c.Op == wire.Attach:
		p.attach(c)
		return
	case c.Op == wire.Signal:
		c.say(p.Signal(syscall.Signal(c.Number)) == nil)
		return
	case c.Op == wire.Lingers:
		c.say(p.Lingers())
		return
	case c.Op == wire.Kill:
		p.Kill(sandbox.End(c.Number))
	case c.Op == wire.Usage:
		r.Usage = p.Usage()
	case c.Op == wire.SetForeground:
		p.SetForeground(c.Number != 0)
	case c.Op == wire.NextPart:
		r.Number = p.NextPart()
	case c.Op == wire.KillPart:
		p.KillPart()
	case c.Op == wire.Close:
		p.close()
	}
	_ = c.reply(r)
}

func (p *process) close() {
	select {
	case <-p.ended:
	default:
		p.Kill(sandbox.Canceled)
		<-p.ended
	}
	p.Close()
}

func (p *process) attach(c *call) {
	switch pipes := p.Streams(); c.Number {
	case wire.Stdin:
		feed(pipes.Stdin, c.in)
	case wire.LinkIn:
		feed(p.linkIn, c.in)
	case wire.Channel:
		go feed(pipes.Channel, c.in)
		for buffer := make([]byte, 32<<10); ; {
			n, err := pipes.Channel.Read(buffer)
			if err != nil || c.reply(wire.Reply{Size: int64(n), Marks: p.marks()}) != nil {
				return
			}
			_, _ = c.stream.Write(buffer[:n])
		}
	default:
		o := &p.outputs[c.Number]
		defer o.pipe.Close() // if the reader has gone, the program gets SIGPIPE
		_, _ = io.Copy(c.stream, o)
	}
}

func feed(pipe *os.File, from io.Reader) {
	defer pipe.Close()
	_, _ = io.Copy(pipe, from)
}

func (p *process) marks() (marks wire.Marks) {
	for i := range p.outputs {
		marks[i] = p.outputs[i].written()
	}
	return marks
}

// An output counts what a program has written to a pipe.
type output struct {
	pipe  *os.File   // or nil
	mutex sync.Mutex // so that no byte is between the pipe and the count
	taken int64
}

func (o *output) Read(buffer []byte) (n int, err error) {
	raw, err := o.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Read(func(fd uintptr) bool {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		n, err = unix.Read(int(fd), buffer)
		o.taken += int64(max(n, 0))
		return !errors.Is(err, unix.EAGAIN)
	})
	if closed != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (o *output) written() int64 {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	waiting := 0
	if raw, err := o.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return o.taken + int64(waiting)
}
