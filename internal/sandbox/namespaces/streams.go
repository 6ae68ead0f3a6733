package namespaces

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// NewPipes makes a process's streams, which belong to the user that it is on the host.
func NewPipes(plan *sandbox.Plan) (_ *stdio.Pipes, theirs []int, _ error) {
	options := stdio.Options{Merged: plan.Merged, Channel: plan.Channel, UID: -1}
	if owner := HostUser(); owner.Foreign {
		options.UID, options.GID = owner.UID, owner.GID
	}
	pipes, theirs, err := stdio.NewPipes(options)
	if err != nil {
		return &stdio.Pipes{}, nil, &sandbox.StepError{Step: "create the pipes", Err: err}
	}
	return pipes, slices.Clip(theirs), nil
}

func (p *process) createPipes() (theirs []int, err error) {
	p.pipes, theirs, err = NewPipes(p.walls.Plan)
	return theirs, err
}

// replaceStreams is for a fork that comes with another's descriptors. It receives its own next.
func (p *process) replaceStreams() (theirs []int, err error) {
	p.control.Script.Step("receive the streams", "")
	p.control.Script.CloseAllBut()
	return p.createPipes()
}

// remakeChannel replaces the socket with one of the box's own. Through one that was made outside, ioctl would show the host's network.
func (p *process) remakeChannel() []control.Handle {
	if !p.walls.Plan.Channel {
		return nil
	}
	s := p.control.Script
	s.Step("create the channel", "")
	theirs, ours := s.SocketPair()
	s.Call(unix.SYS_DUP3, theirs, sandbox.ChannelFD, 0)
	return []control.Handle{{FD: ours, Take: p.pipes.AdoptChannel}}
}

func (p *process) Streams() *stdio.Pipes { return p.pipes }
