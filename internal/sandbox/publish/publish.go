// Package publish relays connections from ports of the host's to a box's loopback.
package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
)

// MaxConnections is how many one box has at a time. Further ones wait.
const MaxConnections = 256

// Ports are those of one box. The zero value has none.
type Ports struct {
	OnHost map[int]int // by the jail's

	listeners map[int]*net.TCPListener
	stop      context.CancelFunc
	busy      sync.WaitGroup
}

// Listen takes a port of the host's, or a free one if that is 0. Connections wait until Serve.
func (p *Ports) Listen(address string, hostPort, jailPort int) error {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return err
	}
	network, at := "tcp6", netip.AddrPortFrom(ip, uint16(hostPort))
	if ip.Unmap().Is4() { // or 0.0.0.0 would open IPv6 too
		network = "tcp4"
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(at))
	if err != nil {
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		remedy := fmt.Sprintf("choose another, or give only --publish %d for a free one", jailPort)
		if errors.Is(err, unix.EADDRNOTAVAIL) {
			remedy = "give one of the host's own addresses"
		}
		return fmt.Errorf("cannot publish port %d at %s: %w; %s", jailPort, at, err, remedy)
	}
	if p.listeners == nil {
		p.OnHost, p.listeners = map[int]int{}, map[int]*net.TCPListener{}
	}
	p.OnHost[jailPort], p.listeners[jailPort] = listener.Addr().(*net.TCPAddr).Port, listener
	return nil
}

// Serve relays until Close.
func (p *Ports) Serve(box sandbox.Box) {
	if p == nil {
		return
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	places := make(chan struct{}, MaxConnections)
	for port, listener := range p.listeners {
		p.busy.Go(func() {
			for ctx.Err() == nil {
				client, err := listener.AcceptTCP()
				if err != nil { // closed, or short of descriptors for now
					sleep(ctx, 50*time.Millisecond)
					continue
				}
				places <- struct{}{}
				p.busy.Go(func() {
					defer func() { <-places }()
					relay(ctx, client, box, port)
				})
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

// relay passes on the end of each direction by itself, and a reset as a reset.
func relay(ctx context.Context, client *net.TCPConn, box sandbox.Box, port int) {
	const lastWords = time.Second // for a reply that was sent just before the jail ended
	defer client.Close()
	server, err := box.Dial(ctx, port)
	if err != nil {
		_ = client.SetLinger(0)
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() {
		_, _ = client.SetReadDeadline(time.Now()), client.SetWriteDeadline(time.Now().Add(lastWords))
		_, _ = server.SetWriteDeadline(time.Now()), server.SetReadDeadline(time.Now().Add(lastWords))
	})()
	var directions sync.WaitGroup
	directions.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.CloseWrite()
	})
	if _, err := io.Copy(client, server); err != nil {
		_, _, _ = client.SetLinger(0), client.Close(), server.Close()
	}
	_ = client.CloseWrite()
	directions.Wait()
}

// Close frees the ports and ends their connections, unless p is nil. The box must still be open.
func (p *Ports) Close() {
	if p == nil {
		return
	}
	if p.stop != nil {
		p.stop()
	}
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.busy.Wait()
}
