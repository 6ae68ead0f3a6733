//go:build !lean

package microvm

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
)

// A call is a request on its stream. Whatever is wrong with the answer ends the guest.
type call struct {
	box    *box
	stream *channel.Stream
	in     *bufio.Reader
	done   func() // with the watch
	earned int    // replies
}

// open is for a request that the guest may take any time over. A failure shows in the answer.
func (b *box) open(request wire.Request) *call {
	c := &call{box: b, stream: b.channel.Open(), done: func() {}}
	c.in = bufio.NewReader(c.stream)
	_ = wire.Send(c.stream, request)
	return c
}

// call is for one that the supervisor waits for.
func (b *box) call(request wire.Request) *call {
	done := b.watch.await()
	c := b.open(request)
	c.done = done
	return c
}

func (c *call) close() {
	_ = c.stream.Close()
	c.done()
}

// ask returns the zero Reply if the guest is lost.
func (b *box) ask(request wire.Request) (wire.Reply, error) {
	c := b.call(request)
	defer c.close()
	return c.next()
}

// next returns the Reply's own error too.
func (c *call) next() (r wire.Reply, err error) {
	if err = wire.Receive(c.in, &r); err == nil && r.Size < 0 {
		err = wire.ErrMalformed
	}
	if err != nil {
		return wire.Reply{}, c.fail(err)
	}
	if c.earned++; c.earned <= 2*harvest.MaxChanges {
		c.box.watch.earn(c.box.watch.perReply)
	}
	return r, r.Error.Err()
}

// fail ends the guest, and says why that has ended.
func (c *call) fail(cause error) error {
	if !errors.Is(cause, wire.ErrMalformed) {
		cause = fmt.Errorf("%w: %v", wire.ErrMalformed, cause) //nolint:errorlint // an io.EOF must not pass for one
	}
	c.box.channel.Fail(cause)
	<-c.box.lost
	return c.box.loss
}

// Write and Read pass bytes that the caller has bounded, and for which the guest gets more time.
func (c *call) Write(chunk []byte) (int, error) {
	c.earn(len(chunk))
	return c.stream.Write(chunk)
}

func (c *call) Read(buffer []byte) (int, error) {
	n, err := c.in.Read(buffer)
	if c.earn(n); err != nil {
		err = c.fail(err)
	}
	return n, err
}

func (c *call) earn(bytes int) { c.box.watch.earn(c.box.watch.perMiB * time.Duration(bytes) >> 20) }

// content reads the bytes that a Reply has announced.
func (c *call) content(r wire.Reply, limit int64) ([]byte, error) {
	if r.Size > limit {
		return nil, c.fail(fmt.Errorf("it announces %d bytes", r.Size))
	}
	content := make([]byte, r.Size)
	_, err := io.ReadFull(c, content)
	return content, err
}
