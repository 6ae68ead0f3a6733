package guest

import (
	"bufio"
	"context"
	"encoding/gob"
	"net"
	"sync"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/orphans"
	"github.com/gojail/gojail/seccomp"
)

// A server holds the guest's one box. Nothing here has a deadline: the host ends the whole guest.
type server struct {
	// These are set by the first request, which the host waits for.
	plan    *sandbox.Plan
	box     sandbox.Box
	proxy   net.Listener
	orphans orphans.Table

	mutex      sync.Mutex
	processes  map[int64]*process
	collectors map[int64]*harvest.Collector
}

func newServer() *server {
	return &server{processes: map[int64]*process{}, collectors: map[int64]*harvest.Collector{}}
}

// A call is a request that is being answered.
type call struct {
	wire.Request
	stream *channel.Stream
	in     *bufio.Reader
}

func (c *call) reply(r wire.Reply) error { return wire.Send(c.stream, r) }
func (c *call) conclude(err error)       { _ = c.reply(wire.Reply{Error: wire.ErrorOf(err)}) }

func (c *call) say(yes bool) {
	var r wire.Reply
	if yes {
		r.Number = 1
	}
	_ = c.reply(r)
}

func (s *server) serve(stream *channel.Stream) {
	defer stream.Close()
	c := &call{stream: stream, in: bufio.NewReader(stream)}
	if wire.Receive(c.in, &c.Request) != nil {
		return
	}
	switch {
	case c.Op == wire.Create:
		c.conclude(s.create(c))
	case c.Op == wire.IsOver:
		c.say(s.box.IsOver())
	case c.Op == wire.Dial:
		s.dial(c)
	case c.Op == wire.Accept:
		s.accept(c)
	case c.Op == wire.Start:
		s.run(c)
	case c.Op < wire.Output:
		s.serveProcess(c)
	default:
		s.serveFiles(c)
	}
}

func (s *server) create(c *call) (err error) {
	var p wire.Plan
	if err := gob.NewDecoder(c.in).Decode(&p); err != nil {
		return err
	}
	if err := settle(&p); err != nil {
		return err
	}
	s.plan = &sandbox.Plan{
		Root: p.Root, UID: p.UID, GID: p.GID, Limits: p.Limits, Stack: p.Stack, Volumes: p.Volumes, ProxyPort: p.ProxyPort,
		Profile: p.Filter.Profile != nil, Trace: p.Filter.Trace, HasOneUser: p.HasOneUser,
		Lasting: p.Lasting, Pauses: p.Lasting, Dials: p.Dials, Merged: p.Merged,
		ReadsCold: true, RequireCgroups: true, Init: "/proc/self/exe",
	}
	if s.plan.Filter, err = seccomp.New(p.Filter); err != nil {
		return err
	}
	if s.box, err = new(namespaces.Backend).Create(context.Background(), s.plan); err != nil {
		return err
	}
	if err := s.box.Ready(context.Background()); err != nil || p.ProxyPort == 0 {
		return err
	}
	listener, table := s.box.Listen()
	s.orphans.Watch(table)
	s.proxy, err = net.FileListener(listener)
	return err
}
