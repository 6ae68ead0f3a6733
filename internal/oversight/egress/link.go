//go:build !lean

package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// linger is how long a peer's last words are awaited once its connection is known to be ending.
const linger = time.Second

// link is a buffered connection that ends with its session, and whose traffic keeps the session alive.
type link struct {
	net.Conn
	in      *bufio.Reader
	session *session
	release func() bool
}

func (s *session) link(conn net.Conn) *link {
	return &link{conn, bufio.NewReaderSize(conn, maxHead), s, context.AfterFunc(s.ctx, func() { conn.Close() })}
}

func (l *link) Read(p []byte) (int, error) { return l.in.Read(p) }

func (l *link) Write(p []byte) (int, error) {
	l.session.idle.Reset(l.session.limits.idle)
	l.session.busy.Store(true)
	return l.Conn.Write(p)
}

func (l *link) CloseWrite() error { return l.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (l *link) Close() error {
	l.release()
	return l.Conn.Close()
}

// expect gives reads so long from now, or for ever if it is 0.
func (l *link) expect(within time.Duration) {
	var deadline time.Time
	if within > 0 {
		deadline = time.Now().Add(within)
	}
	_ = l.SetReadDeadline(deadline)
}

func copyAll(to io.Writer, from io.Reader) error {
	_, err := io.Copy(to, from)
	return err
}

// splice copies each link to the other, passing on a half close, until both have ended or one fails.
// copyBack is for the server's side.
func splice(client, server *link, copyBack func(io.Writer, io.Reader) error) {
	pump := func(to, from *link, copyOn func(io.Writer, io.Reader) error) {
		if copyOn(to, from) != nil {
			to.expect(linger)
		}
		_ = to.CloseWrite()
	}
	client.expect(0)
	server.expect(0)
	var other sync.WaitGroup
	other.Go(func() { pump(client, server, copyBack) })
	pump(server, client, copyAll)
	other.Wait()
}
