//go:build !lean

package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// session is one connection from the jail.
type session struct {
	*Proxy
	ctx    context.Context // ends with the proxy, or when the session falls idle or is abandoned
	idle   *time.Timer
	busy   atomic.Bool // something was passed on since the last patrol
	socket net.Conn
	client *link      // the socket, or the TLS in it
	asked  inspection // of the request that is being served
}

func (p *Proxy) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &session{Proxy: p, ctx: ctx, socket: conn, idle: time.AfterFunc(p.limits.idle, func() { cancel(nil) })}
	defer s.idle.Stop()
	plain := s.link(conn)
	s.client = plain
	defer plain.Close()
	p.running.Go(func() { s.endIfAbandoned(cancel) })

	if stopped, ok := errors.AsType[*stop](s.serveRequests()); ok {
		s.report(stopped)
	}
	// Closing with input unread would reset the connection, and could lose the answer.
	if s.client != plain {
		_ = s.client.CloseWrite()
	}
	_ = plain.CloseWrite()
	plain.expect(linger)
	_, _ = io.Copy(io.Discard, conn)
}

// serveRequests answers requests until one ends the session.
func (s *session) serveRequests() error {
	for {
		request, err := s.nextRequest()
		switch {
		case errors.As(err, new(malformed)):
			return badRequest(target{}, "%v", err)
		case err != nil:
			return err
		case request.Method == http.MethodConnect:
			return s.tunnel(request)
		}
		if err := s.servePlain(request); err != nil {
			return err
		}
	}
}

func (s *session) nextRequest() (*http.Request, error) {
	s.asked = inspection{}
	s.client.expect(s.limits.head)
	defer s.client.expect(0)
	return s.client.readRequest()
}

// stop is an error that ends a session, and that both the program and the user are told of.
type stop struct {
	to      target
	status  int // of the HTTP answer, or statusAlert; 0 once it is too late for one
	allowed bool
	reason  string
}

// statusAlert answers a TLS hello.
const statusAlert = -1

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
	s.record(stopped.to, stopped.allowed, reason)
	// Only now is the program told, so that a step which then ends has the attempt in its own result.
	if stopped.status == statusAlert {
		const fatal, accessDenied = 2, 49
		_, _ = s.client.Write([]byte{recordAlert, 3, 3, 0, 2, fatal, accessDenied})
	} else if stopped.status != 0 {
		// Of a refused tunnel, clients show only the status line.
		text := "gojail: " + reason
		answer := http.Response{
			StatusCode: stopped.status, Status: text, ProtoMajor: 1, ProtoMinor: 1, Close: true,
			Header: http.Header{"Content-Type": {"text/plain"}},
			Body:   io.NopCloser(strings.NewReader(text + "\n")), ContentLength: int64(len(text) + 1),
		}
		whole := bufio.NewWriter(s.client) // some clients read only once
		_ = answer.Write(whole)
		_ = whole.Flush()
	}
}

func whyEnded(ctx context.Context) string {
	if errors.Is(context.Cause(ctx), errAbandoned) {
		return errAbandoned.Error()
	}
	return "the run ended or the connection fell idle"
}

func (s *session) recordAllowed(to target) { s.record(to, true, s.asked.advice) }

func (s *session) record(to target, allowed bool, reason string) {
	s.log.add(Attempt{to.host, to.port, allowed, reason, s.asked.method, s.asked.path, s.asked.secrets}.Short())
}
