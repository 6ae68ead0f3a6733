package egress

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/gojail/gojail/internal/httpwire"
)

// tunnel serves CONNECT. One address may serve many hosts, so a tunnel carries only
// the protocols in which the proxy can see which is meant: TLS and HTTP/1.
func (s *session) tunnel(request *httpwire.Request) error {
	to, err := parseRequested(request.Target)
	if err != nil {
		return err
	}
	if to.port == 0 || request.Length != httpwire.NoBody && request.Length != 0 {
		return badRequest(to, "CONNECT takes HOST:PORT and no body")
	}
	r, err := s.admit(s.ctx, to)
	if err != nil {
		return err
	}
	server, err := s.connect(r)
	if err != nil {
		return failure(to, err)
	}
	defer server.Close()
	s.recordAllowed(to)
	if _, err := io.WriteString(s.client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return err
	}
	s.client.expect(s.limits.head)
	first, err := s.client.in.Peek(1)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &stop{to: to, allowed: true, reason: "the tunnel to " + to.String() + " stayed silent: only TLS and HTTP/1 are carried"}
	case err != nil:
		return err
	case first[0] == recordHandshake:
		return s.tunnelTLS(to, server)
	}
	return s.tunnelHTTP(r, server)
}

func (s *session) tunnelHTTP(r route, server *link) error {
	for ; ; server = nil {
		request, err := s.nextRequest()
		if errors.Is(err, httpwire.ErrMalformed) {
			return badRequest(r.target, "the tunnel to %s carries only TLS and HTTP/1, and got %v", r.target, err)
		} else if err != nil {
			return err
		}
		outgoing, err := s.rewriteTunnelled(request, r.target)
		if err != nil {
			return err
		}
		if server == nil {
			if server, err = s.connect(r); err != nil {
				return failure(r.target, err)
			}
		}
		e := exchange{session: s, to: r.target, request: request, server: server}
		if err := e.run(outgoing); err != nil {
			return err
		}
	}
}

func (s *session) rewriteTunnelled(request *httpwire.Request, to target) (*httpwire.Request, error) {
	if strings.EqualFold(request.Method, "CONNECT") {
		return nil, refusal(to, "CONNECT inside the tunnel to %s is refused: chain to a proxy with --upstream-proxy", to)
	}
	if strings.HasPrefix(request.Target, "/") || request.Target == "*" {
		return rewrite(request, to, request.Target)
	}
	named, path, err := s.splitURL(request.Target)
	if err != nil {
		return nil, err
	}
	if refused := mismatch("URL", named, to); refused != nil {
		return nil, refused
	}
	return rewrite(request, to, path)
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
		if refused := s.checkHello(hello, to); refused != nil {
			const fatal, accessDenied = 2, 49
			_, _ = s.client.Write([]byte{recordAlert, 3, 3, 0, 2, fatal, accessDenied})
			refused.status = 0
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
			s.client.expect(0)
			server.expect(0)
			httpwire.Splice(s.client, server)
			return nil
		}
	}
}

func (s *session) checkHello(hello []byte, to target) *stop {
	name, encrypted, err := serverName(hello)
	if err != nil {
		return refusal(to, "the TLS connection to %s is refused: %v", to, err)
	}
	if refused := checkServerName(name, to); refused != nil {
		return refused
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

func checkServerName(name string, to target) *stop {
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
