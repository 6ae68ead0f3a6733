//go:build !lean

package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/sandbox/orphans"
)

// Proxy serves one jail.
type Proxy struct {
	rules   *Rules
	decide  Decider
	forms   []form // of the secrets
	network network
	limits  limits
	log     attemptLog
	orphans orphans.Table

	stop    context.CancelFunc
	running sync.WaitGroup
}

// network is what the proxy asks of the host.
type network struct {
	lookup func(ctx context.Context, network, name string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	own    func() []netip.Addr
}

type limits struct {
	connections int           // at once; more wait in the listener's queue
	head        time.Duration // for a request's head, or each step of a TLS greeting
	connect     time.Duration // to resolve, and again to connect
	idle        time.Duration // with no byte in either direction
	patrol      time.Duration // of silence, before each check that the client is still there
}

// Serve runs the proxy on a listening socket, which it owns from now on, even if it fails.
// decide may be nil.
func (r *Rules) Serve(listener *os.File, decide Decider) (*Proxy, error) {
	p := r.newProxy(decide)
	if err := p.start(listener); err != nil {
		return nil, fmt.Errorf("start the egress proxy: %w", err)
	}
	return p, nil
}

func (r *Rules) newProxy(decide Decider) *Proxy {
	return &Proxy{
		rules:   r,
		decide:  decide,
		forms:   formsOf(r.secrets),
		network: network{net.DefaultResolver.LookupNetIP, new(net.Dialer).DialContext, sync.OnceValue(ownAddresses)},
		limits: limits{
			connections: 256, head: 30 * time.Second, connect: 30 * time.Second,
			idle: 10 * time.Minute, patrol: 500 * time.Millisecond,
		},
	}
}

func (p *Proxy) start(socket *os.File) error {
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.stop = func() {
		cancel()
		listener.Close()
	}
	p.running.Go(func() { p.accept(ctx, listener) })
	return nil
}

func (p *Proxy) accept(ctx context.Context, listener net.Listener) {
	slots := make(chan struct{}, p.limits.connections)
	for ctx.Err() == nil {
		slots <- struct{}{} // Close frees every slot
		conn, err := listener.Accept()
		if err != nil {
			<-slots
			select { // descriptors may be short for a while
			case <-time.After(50 * time.Millisecond):
			case <-ctx.Done():
			}
			continue
		}
		p.running.Go(func() {
			p.serve(ctx, conn)
			<-slots
		})
	}
}

// Close ends every connection, and returns when they have ended. Take still works afterwards.
func (p *Proxy) Close() {
	p.stop()
	p.running.Wait()
}
