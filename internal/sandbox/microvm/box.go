//go:build !lean

package microvm

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/seccomp"
)

// A machine is what a box needs of its monitor.
type machine interface {
	PauseAfter(time.Duration)
	Resume()
	Dial(ctx context.Context, port int) (sandbox.Conn, error)
	Listen() (listener, table *os.File)
	process() sandbox.Process
	stop() (isOutOfMemory bool)
	lastWords() string
	close()
}

// A box implements sandbox.Box, by asking the one in the guest.
type box struct {
	plan    *sandbox.Plan
	monitor machine
	channel *channel.Channel
	watch   watch
	lastID  atomic.Int64
	relay   sync.WaitGroup

	lost chan struct{} // closed once QEMU has ended
	loss error         // why, from then on

	mutex      sync.Mutex
	processes  map[*process]bool
	collectors map[*harvest.Collector]int64
}

var errEnded = errors.New("the guest has been ended")

func newBox(plan *sandbox.Plan, m machine, conn io.ReadWriteCloser, p pace) *box {
	b := &box{
		plan: plan, monitor: m, channel: channel.New(conn, nil), watch: watch{pace: p, credit: p.patience},
		lost: make(chan struct{}), processes: map[*process]bool{}, collectors: map[*harvest.Collector]int64{},
	}
	go b.supervise()
	return b
}

func (b *box) create(ctx context.Context, shown *exports, filter seccomp.Options) error {
	defer context.AfterFunc(ctx, b.Kill)()
	p, c := b.plan, b.call(wire.Request{Op: wire.Create})
	defer c.close()
	_ = gob.NewEncoder(c.stream).Encode(wire.Plan{
		Root: shown.root, UID: p.UID, GID: p.GID, ProxyPort: p.ProxyPort, Limits: p.Limits, Stack: p.Stack, Filter: filter, Volumes: p.Volumes,
		HasOneUser: p.HasOneUser, Lasting: p.Lasting, Dials: p.Dials, Merged: p.Merged, HasVolumes: shown.hasVolumes, Now: time.Now(),
	})
	_, err := c.next()
	if err != nil && !errors.Is(err, sandbox.ErrOutOfMemory) { // the host's remedies are not for it
		return &sandbox.StepError{Step: sandbox.StepBoot, Err: fmt.Errorf("in the guest: %w", err)}
	}
	if err == nil && p.ProxyPort != 0 {
		b.relay.Go(b.relayProxy)
	}
	return err
}

// noteLoss is for a channel that has ended.
func (b *box) noteLoss() {
	if b.loss = b.channel.Err(); errors.Is(b.loss, channel.ErrClosed) {
		b.loss = errors.New("the guest ended" + b.monitor.lastWords())
	}
	if b.monitor.stop() {
		b.loss = sandbox.ErrOutOfMemory
	}
}

func (*box) Ready(context.Context) error { return nil }

func (*box) Nest(context.Context, *sandbox.Plan, sandbox.Forker) (sandbox.Box, error) {
	return nil, errors.ErrUnsupported
}

func (*box) Lend(func(sandbox.Loan) error) error { return errors.ErrUnsupported }

func (b *box) Files() harvest.Access { return files{b} }

func (b *box) Listen() (listener, table *os.File) { return b.monitor.Listen() }

func (b *box) PauseAfter(d time.Duration) {
	var deadline time.Time
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	b.watch.setDeadline(deadline)
	b.monitor.PauseAfter(d)
}

func (b *box) Resume() { b.monitor.Resume() }

func (b *box) Kill() {
	b.channel.Fail(errEnded)
	<-b.lost
}

func (b *box) IsOver() bool {
	r, err := b.ask(wire.Request{Op: wire.IsOver})
	return err != nil || r.Number != 0
}

func (b *box) Close() {
	b.Kill()
	b.relay.Wait()
	b.mutex.Lock()
	processes := b.processes
	b.processes = nil
	b.mutex.Unlock()
	for p := range processes {
		p.Close()
	}
	b.monitor.close()
}
