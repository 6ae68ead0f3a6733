//go:build !lean

package egress

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
)

// tunnel serves CONNECT. One address may serve many hosts, so a tunnel carries only
// the protocols in which the proxy can see which is meant: TLS and HTTP/1.
func (s *session) tunnel(request *http.Request) error {
	to, err := parseRequested(request.RequestURI)
	if err != nil {
		return err
	}
	if to.port == 0 || request.ContentLength != 0 {
		return badRequest(to, "CONNECT takes HOST:PORT and no body")
	}
	if s.rules.Inspects(to.host, to.port) {
		return s.tunnelInspected(to)
	}
	r, err := s.admit(s.ctx, to, inspection{})
	if err != nil {
		return err
	}
	server, err := s.connect(r)
	if err != nil {
		return failure(to, err)
	}
	defer server.Close()
	s.recordAllowed(to)
	isTLS, err := s.openTunnel(to)
	switch {
	case err != nil:
		return err
	case isTLS:
		return s.tunnelTLS(to, server)
	}
	return s.tunnelHTTP(r, server)
}

// openTunnel answers CONNECT, and waits for the first byte.
func (s *session) openTunnel(to target) (isTLS bool, _ error) {
	if _, err := io.WriteString(s.client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return false, err
	}
	s.client.expect(s.limits.head)
	first, err := s.client.in.Peek(1)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		reason := "the tunnel to " + to.String() + " stayed silent: only TLS and HTTP/1 are carried"
		return false, &stop{to: to, allowed: true, reason: reason}
	}
	return err == nil && first[0] == recordHandshake, err
}

func (s *session) nextTunnelled(to target) (*http.Request, error) {
	request, err := s.nextRequest()
	if errors.As(err, new(malformed)) {
		return nil, badRequest(to, "the tunnel to %s carries only TLS and HTTP/1, and got %v", to, err)
	}
	return request, err
}

// tunnelHTTP serves the requests in a tunnel. The first takes the connection that the tunnel began with.
func (s *session) tunnelHTTP(r route, server *link) error {
	for ; ; server = nil {
		request, err := s.nextTunnelled(r.target)
		if err != nil {
			return err
		}
		if err := s.serveTunnelled(request, r, server); err != nil {
			return err
		}
	}
}

// tunnelTLS takes turns with the two ends until the server has accepted a hello, since a
// server that asks for a retry gets a second one, which could name another host.
func (s *session) tunnelTLS(to target, server *link) error {
	for {
		s.client.expect(s.limits.head)
		records, hello, err := readHandshake(s.client)
		if err != nil && !errors.Is(err, errNotTLS) {
			return err
		}
		if refused, ok := errors.AsType[*stop](s.checkHello(hello, to)); ok {
			refused.status = statusAlert
			return refused
		}
		if _, err := server.Write(records); err != nil {
			return err
		}
		server.expect(s.limits.head)
		records, hello, err = readHandshake(server)
		// Even a failed answer is passed on: it is an alert, or shows that the server does not speak TLS.
		if _, writeErr := s.client.Write(records); err != nil || writeErr != nil {
			return io.EOF
		}
		if !asksForRetry(hello) {
			splice(s.client, server, copyAll)
			return nil
		}
	}
}

func (s *session) checkHello(hello []byte, to target) error {
	name, encrypted, err := serverName(hello)
	if err != nil {
		return refusal(to, "the TLS connection to %s is refused: %v", to, err)
	}
	if err := checkServerName(name, to); err != nil {
		return err
	}
	// A decoy cannot be let through alone: only the server's key tells it from a real one. Nor does the
	// outer name bind a real one, since a server need not compare the two (RFC 9849, sections 6.2 and 7.1).
	if encrypted && !s.rules.allowECH {
		return refusal(to, "the TLS connection to %s is refused: it has an Encrypted Client Hello, "+
			"or the decoy of one that browsers and curl_cffi send; "+
			"allow it with --allow-ech, which may open other sites on the same server", to)
	}
	return nil
}

func checkServerName(name string, to target) error {
	if name == "" && isAddress(to.host) {
		return nil
	}
	if name == "" {
		return refusal(to, "the TLS connection to %s is refused: its hello names no server (SNI)", to)
	}
	// The hello goes on as it is, so it must hold the name in ASCII and not merely one that normalises to it.
	named := target{strings.TrimSuffix(strings.ToLower(printable(name, maxName+1)), "."), to.port}
	return mismatch("TLS hello", named, to)
}
