package guest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
)

// The host sends none of a connection's bytes before the reply, so none has been read ahead.

func (s *server) dial(c *call) {
	conn, err := s.box.Dial(context.Background(), int(c.Number))
	if c.conclude(err); err == nil {
		c.stream.Join(conn)
	}
}

// accept ends a silent connection that its program has closed, which the proxy cannot see from outside.
func (s *server) accept(c *call) {
	const patrol = time.Second
	conn, err := s.proxy.Accept()
	if c.conclude(err); err != nil {
		return
	}
	client, ended := &client{Duplex: conn.(channel.Duplex)}, make(chan struct{})
	go func() {
		defer close(ended)
		c.stream.Join(client)
	}()
	for since := time.Now(); ; since = time.Now() {
		select {
		case <-ended:
			return
		case <-time.After(patrol):
		}
		if !client.isBusy.Swap(false) && s.orphans.ClientIsGone(conn, since) {
			return
		}
	}
}

type client struct {
	channel.Duplex
	isBusy atomic.Bool
}

func (c *client) Read(buffer []byte) (int, error) {
	defer c.isBusy.Store(true)
	return c.Duplex.Read(buffer)
}
