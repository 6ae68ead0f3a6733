//go:build !lean

package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
)

// tunnelInspected serves CONNECT to a host with a secret or a URL rule. Each request in it is decided
// by itself, and nothing is looked up or dialled before one has passed.
func (s *session) tunnelInspected(to target) error {
	if !s.rules.allows(to) {
		return s.rules.notAllowed(to)
	}
	isTLS, err := s.openTunnel(to)
	if err == nil && isTLS {
		err = s.decrypt(to)
	}
	for err == nil {
		var request *http.Request
		if request, err = s.nextTunnelled(to); err == nil {
			err = s.serveInspected(request, to, isTLS)
		}
	}
	return err
}

// decrypt puts TLS of our own in the place of the client's link, and waits for the first request.
func (s *session) decrypt(to target) error {
	var refused error
	conn := tls.Server(s.client, &tls.Config{
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if refused = checkServerName(hello.ServerName, to); refused != nil {
				return nil, refused
			}
			return s.rules.authority.certify(to.host)
		},
	})
	err := conn.Handshake()
	if stopped, isRefused := errors.AsType[*stop](refused); isRefused {
		stopped.status = 0 // crypto/tls has sent an alert
		return stopped
	}
	if err == nil {
		s.client = s.link(conn)
		_, err = s.client.in.Peek(1) // some clients compare their pins only now
	}
	if err != nil && s.ctx.Err() == nil {
		return &stop{to: to, allowed: true, reason: fmt.Sprintf("the program ended TLS to %s before any request. "+
			"--secret and --allow-url decrypt that host, so a client must speak HTTP/1.1, trust %s, and pin no certificate; "+
			"--allow-host alone decrypts nothing", to, BundleFile)}
	}
	return err
}

func (s *session) serveInspected(request *http.Request, to target, isTLS bool) error {
	s.asked = inspection{method: request.Method, path: writtenPath(request.URL)} // for a refusal's record
	if err := s.checkTunnelled(request, to); err != nil {
		return err
	}
	if err := s.inspect(request, to, isTLS); err != nil {
		return err
	}
	r, err := s.admit(s.ctx, to, s.asked)
	if err != nil {
		return err
	}
	e := exchange{session: s, to: to, request: request, unrecorded: true}
	if e.server, err = s.connect(r); err == nil && isTLS {
		err = e.encrypt()
	}
	if err != nil {
		return failure(to, err)
	}
	return e.run()
}

// encrypt puts TLS on the link to the server, which must prove its name to the host's authorities.
func (e *exchange) encrypt() error {
	conn := tls.Client(e.server, &tls.Config{
		ServerName: e.to.host, NextProtos: []string{"http/1.1"}, ClientSessionCache: e.rules.authority.sessions,
	})
	ctx, cancel := context.WithTimeout(e.ctx, e.limits.connect)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		e.server.Close()
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			return fmt.Errorf("%w (on the host, SSL_CERT_FILE names the authorities to trust)", err)
		}
		return err
	}
	e.server, e.isVerified = e.link(conn), true
	return nil
}
