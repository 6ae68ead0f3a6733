//go:build !lean

package microvm

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// maxStdinFile is the most that a guest holds of stdin. More is streamed.
const maxStdinFile = 32 << 20

// A process implements sandbox.Process.
type process struct {
	box        *box
	id         int64
	limits     sandbox.Limits
	hasChannel bool
	begun      time.Time
	bootCPU    time.Duration // QEMU's, until then
	streams

	ended chan struct{} // closed when the guest has said so, or is lost
	last  wire.Reply    // from then on; its End is 0 if the guest is lost
	wall  time.Duration

	kill      sync.Once
	killed    chan struct{}
	killedFor sandbox.End // from then on
	closing   sync.Once
}

func (b *box) Start(ctx context.Context, program *sandbox.Program) (_ sandbox.Process, err error) {
	if err := checkSize(program.Files); err != nil {
		return nil, err
	}
	if b.channel.Err() != nil {
		return nil, sandbox.ErrLost
	}
	p := &process{
		box: b, id: b.lastID.Add(1), limits: program.Limits, hasChannel: program.Channel,
		ended: make(chan struct{}), killed: make(chan struct{}),
	}
	request := wire.Program{
		Paths: program.Paths, Args: program.Args, Env: program.Env, Dir: program.Dir, Limits: program.Limits, Sizes: program.Sizes,
		HasLink: program.Link != nil, Merged: program.Merged || b.plan.Merged, Channel: program.Channel, Background: program.Background,
	}
	if info, err := program.Stdin.Stat(); err == nil && info.Size() <= maxStdinFile { // it may be nil
		request.HasStdinFile, request.StdinSize = true, info.Size()
	}
	if err := p.openStreams(program, &request); err != nil {
		return nil, &sandbox.StepError{Step: "create the pipes", Err: err}
	}
	if !b.plan.Lasting { // a session's guest outlasts a step that is canceled
		defer context.AfterFunc(ctx, b.Kill)()
	}
	if err := p.launch(program, &request); err != nil {
		p.closeStreams()
		return nil, err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.processes[p] = true
	return p, nil
}

func (p *process) launch(program *sandbox.Program, request *wire.Program) error {
	b := p.box
	defer b.watch.await()()
	c := b.open(wire.Request{Op: wire.Start, Subject: p.id})
	_ = gob.NewEncoder(c).Encode(request) // a failure shows in the answer
	if c.sendFiles(program.Files); request.HasStdinFile {
		_, _ = io.Copy(c, io.NewSectionReader(program.Stdin, 0, request.StdinSize))
	}
	if _, err := c.next(); err != nil {
		c.close()
		return err
	}
	p.begun, p.bootCPU = time.Now(), b.monitor.process().Usage().CPU
	if timeout := p.limits.Timeout; timeout > 0 && !b.plan.Lasting {
		b.PauseAfter(timeout + sandbox.DeadlineGrace)
	}
	p.relay()
	go func() {
		defer close(p.ended)
		defer c.close()
		last, err := c.next()
		if p.wall = time.Since(p.begun); isPossible(last) {
			p.last = last
		} else {
			_ = c.fail(errors.Join(err, errors.New("it reports no possible end")))
		}
	}()
	return nil
}

func (p *process) Streams() *stdio.Pipes { return p.pipes }

// outside is a process as the host sees it, by QEMU's use of the processors. A session's steps share that.
type outside struct{ *process }

func (o outside) Usage() sandbox.Usage {
	usage := o.box.monitor.process().Usage()
	usage.CPU -= o.bootCPU
	return usage
}

func (p *process) Threads() []sandbox.Thread {
	if p.box.plan.Lasting {
		return nil
	}
	return p.box.monitor.process().Threads()
}

func (p *process) Wait() sandbox.Outcome {
	b, backstop := p.box, p.limits
	if b.plan.Lasting {
		backstop.CPUTime = 0
	} else if backstop.CPUTime > 0 { // QEMU works too
		backstop.CPUTime += min(backstop.CPUTime+b.watch.grace, 24*time.Hour)
	}
	demand := sandbox.Watch(outside{p}, backstop, sandbox.DeadlineGrace, func(wait time.Duration) bool {
		select {
		case <-p.ended:
			return true
		case <-time.After(wait):
			return false
		}
	})
	if !b.plan.Lasting {
		b.watch.setDeadline(time.Time{}) // but the outer box keeps it
	}
	outcome := p.outcome()
	backstop.CPUs = max(backstop.CPUs, 1)
	outcome.CPUWait = demand.Unmet(&sandbox.Outcome{Usage: outside{p}.Usage()}, backstop)
	p.settle(p.last.Marks)
	return outcome
}

func (p *process) ask(op wire.Op, number int64) wire.Reply {
	r, _ := p.box.ask(wire.Request{Op: op, Subject: p.id, Number: number})
	return r
}

// Kill ends the whole guest unless that obeys in time.
func (p *process) Kill(end sandbox.End) {
	p.kill.Do(func() {
		p.killedFor = end
		close(p.killed)
		go p.ask(wire.Kill, int64(end))
		go func() {
			for spent := time.Duration(0); spent < p.box.watch.grace; spent += tick {
				select {
				case <-p.ended:
					return
				case <-time.After(tick):
				}
			}
			p.box.channel.Fail(errOverdue)
		}()
	})
}

func (p *process) isKilled() bool {
	select {
	case <-p.killed:
		return true
	default:
		return false
	}
}

func (p *process) Signal(signal syscall.Signal) error {
	if p.ask(wire.Signal, int64(signal)).Number == 0 {
		return os.ErrProcessDone
	}
	return nil
}

func (p *process) SetForeground(isSo bool) {
	var number int64
	if isSo {
		number = 1
	}
	p.ask(wire.SetForeground, number)
}

func (p *process) Usage() sandbox.Usage { return p.believe(p.ask(wire.Usage, 0).Usage) }
func (p *process) NextPart() int64      { return p.ask(wire.NextPart, 0).Number }
func (p *process) KillPart()            { p.ask(wire.KillPart, 0) }
func (p *process) Lingers() bool        { return p.ask(wire.Lingers, 0).Number != 0 }

func (p *process) Close() {
	p.closing.Do(func() {
		if p.box.plan.Lasting {
			p.ask(wire.Close, 0)
		} else {
			p.box.Kill()
		}
		p.closeStreams()
		p.box.mutex.Lock()
		defer p.box.mutex.Unlock()
		delete(p.box.processes, p)
	})
}
