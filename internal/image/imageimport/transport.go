package imageimport

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const stallTimeout = time.Minute

// newTransport gives up on a connection that is silent for the given time.
func newTransport(plainHTTP bool, silence time.Duration) http.RoundTripper {
	base := remote.DefaultTransport.(*http.Transport).Clone()
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, silence}, nil
	}
	if plainHTTP {
		return base
	}
	return requireTLS{base}
}

type impatientConn struct {
	net.Conn
	silence time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// requireTLS exists because go-containerregistry would send credentials in the clear to any
// private address. Docker does so only on loopback.
type requireTLS struct{ next http.RoundTripper }

func (t requireTLS) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Host) {
		return nil, fmt.Errorf("refusing to talk to %s without TLS: --plain-http allows it", request.URL.Host)
	}
	return t.next.RoundTrip(request)
}

func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
