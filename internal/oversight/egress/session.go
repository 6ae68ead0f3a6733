package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/httpwire"
)

// session is one connection from the jail.
type session struct {
	*Proxy
	ctx    context.Context // ends with the proxy, or when the session falls idle or is abandoned
	idle   *time.Timer
	busy   atomic.Bool // something was passed on since the last patrol
	client *link
}

func (p *Proxy) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &session{Proxy: p, ctx: ctx, idle: time.AfterFunc(p.limits.idle, func() { cancel(nil) })}
	defer s.idle.Stop()
	s.client = s.link(conn)
	defer s.client.Close()
	p.running.Go(func() { s.endIfAbandoned(cancel) })

	var stopped *stop
	if errors.As(s.serveRequests(), &stopped) {
		s.report(stopped)
	}
	// Closing with input unread would reset the connection, and could lose the answer.
	_ = s.client.CloseWrite()
	s.client.expect(httpwire.Linger)
	_, _ = io.Copy(io.Discard, s.client)
}

// serveRequests answers requests until one ends the session.
func (s *session) serveRequests() error {
	for {
		request, err := s.nextRequest()
		if errors.Is(err, httpwire.ErrMalformed) {
			return badRequest(target{}, "%v", err)
		} else if err != nil {
			return err
		}
		if request.Method == "CONNECT" { //nolint:usestdlibvars // net/http must not be linked
			return s.tunnel(request)
		}
		if err := s.forward(request); err != nil {
			return err
		}
	}
}

func (s *session) nextRequest() (*httpwire.Request, error) {
	s.client.expect(s.limits.head)
	defer s.client.expect(0)
	return httpwire.ReadRequest(s.client.in)
}

// stop is an error that ends a session, and that both the program and the user are told of.
type stop struct {
	to      target
	status  int // of the HTTP answer; or 0 once it is too late for one
	allowed bool
	reason  string
}

func (s *stop) Error() string { return s.reason }

func refusal(to target, format string, args ...any) *stop {
	return &stop{to: to, status: 403, reason: fmt.Sprintf(format, args...)}
}

func badRequest(to target, format string, args ...any) *stop {
	return &stop{to: to, status: 400, reason: fmt.Sprintf(format, args...)}
}

func failure(to target, err error) *stop {
	return &stop{to: to, status: 502, allowed: true, reason: fmt.Sprintf("cannot reach %s: %v", to, err)}
}

func (s *session) report(stopped *stop) {
	reason := printable(stopped.reason, 1024)
	if stopped.allowed && s.ctx.Err() != nil {
		reason = stopped.to.String() + " had not answered when " + whyEnded(s.ctx)
	}
	s.log.add(Attempt{printable(stopped.to.host, maxName), stopped.to.port, stopped.allowed, reason})
	if stopped.status != 0 {
		// Of a refused tunnel, clients show only the status line.
		_ = s.answer(stopped.status, "gojail: "+reason)
	}
}

func whyEnded(ctx context.Context) string {
	if errors.Is(context.Cause(ctx), errAbandoned) {
		return errAbandoned.Error()
	}
	return "the run ended or the connection fell idle"
}

func (s *session) answer(status int, text string) error {
	response := httpwire.Response{Status: status, Reason: text, Length: httpwire.Length(len(text) + 1), Header: httpwire.Header{
		{Name: "Content-Type", Value: "text/plain"},
		{Name: "Connection", Value: "close"},
	}}
	return response.Write(s.client, strings.NewReader(text+"\n"))
}

func (s *session) recordAllowed(to target) {
	s.log.add(Attempt{Host: to.host, Port: to.port, Allowed: true})
}

// link is a buffered connection that ends with its session, and whose traffic keeps the session alive.
type link struct {
	net.Conn
	in      *bufio.Reader
	active  func()
	release func() bool
}

func (s *session) link(conn net.Conn) *link {
	return &link{
		Conn:    conn,
		in:      bufio.NewReader(conn),
		active:  s.markActive,
		release: context.AfterFunc(s.ctx, func() { conn.Close() }),
	}
}

func (s *session) markActive() {
	s.idle.Reset(s.limits.idle)
	s.busy.Store(true)
}

func (l *link) Read(p []byte) (int, error) { return l.in.Read(p) }

func (l *link) Write(p []byte) (int, error) {
	l.active()
	return l.Conn.Write(p)
}

func (l *link) CloseWrite() error { return l.Conn.(httpwire.Stream).CloseWrite() }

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
