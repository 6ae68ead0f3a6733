//go:build !lean

package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// Dial connects to the endpoint, with TLS if its URL is https.
func (e *Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	if e.URL.Scheme != "https" {
		return new(net.Dialer).DialContext(ctx, "tcp", e.address)
	}
	dialer := tls.Dialer{Config: &tls.Config{ClientSessionCache: sessions}}
	conn, err := dialer.DialContext(ctx, "tcp", e.address)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, fmt.Errorf("%w (SSL_CERT_FILE names the authorities to trust)", err)
	}
	return conn, err
}

// Each request has a connection of its own, so most handshakes can resume an earlier one.
var sessions = tls.NewLRUClientSessionCache(0)
