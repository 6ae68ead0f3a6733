//go:build !lean

package microvm

import (
	"context"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
)

// A guest has no network device. Its connections are streams of the channel.

// maxConnections is how many a guest has to the proxy at a time. Further ones wait.
const maxConnections = 256

// connect reads the answer to Dial or Accept, and none of the connection's own bytes.
func (c *call) connect() (*channel.Stream, error) {
	var r wire.Reply
	err := wire.Receive(c.stream, &r)
	if err == nil {
		err = r.Error.Err()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c.stream, nil
}

func (b *box) Dial(ctx context.Context, port int) (sandbox.Conn, error) {
	c := b.open(wire.Request{Op: wire.Dial, Number: int64(port)})
	defer context.AfterFunc(ctx, c.close)()
	stream, err := c.connect()
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// relayProxy makes each of the guest's connections again in the outer box, where the proxy listens as for any jail.
func (b *box) relayProxy() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-b.channel.Done()
		cancel()
	}()
	for places := make(chan struct{}, maxConnections); ctx.Err() == nil; {
		stream, err := b.open(wire.Request{Op: wire.Accept}).connect()
		if err != nil { // the guest has ended, or is short of something for now
			sleep(ctx, tick)
			continue
		}
		places <- struct{}{}
		b.relay.Go(func() {
			defer func() { <-places }()
			defer stream.Close()
			if conn, err := b.monitor.Dial(ctx, b.plan.ProxyPort); err == nil {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				stream.Join(conn)
			}
		})
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
