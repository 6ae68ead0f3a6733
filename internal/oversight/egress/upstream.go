//go:build !lean

package egress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxErrorPage = 256 << 10

func (s *session) dialUpstream() (*link, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.limits.connect)
	defer cancel()
	conn, err := s.rules.upstream.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("--upstream-proxy: %w", err)
	}
	return s.link(conn), nil
}

func (s *session) addCredentials(header http.Header) {
	if credentials := s.rules.upstream.Authorization; credentials != "" {
		header.Set("Proxy-Authorization", credentials)
	}
}

// connectUpstream has the upstream proxy open a tunnel.
func (s *session) connectUpstream(to target) (*link, error) {
	server, err := s.dialUpstream()
	if err != nil {
		return nil, err
	}
	if err := s.askForTunnel(server, to); err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

// askForTunnel lets only the status number of the answer go further.
func (s *session) askForTunnel(server *link, to target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: to.String()}}
	request.Header = http.Header{"User-Agent": nil}
	s.addCredentials(request.Header)
	if err := request.Write(server); err != nil {
		return err
	}
	server.expect(s.limits.connect)
	defer server.expect(0)
	response, err := server.readResponse(request)
	if err != nil {
		return fmt.Errorf("--upstream-proxy: %w", err)
	}
	if response.StatusCode/100 != 2 {
		return upstreamRefusal(response.StatusCode)
	}
	return nil
}

func upstreamRefusal(status int) error {
	if status == http.StatusProxyAuthRequired {
		return fmt.Errorf("the upstream proxy answered %d: check the USER:PASSWORD in --upstream-proxy", status)
	}
	return fmt.Errorf("the upstream proxy answered %d", status)
}

// screen keeps the credentials out of what the upstream proxy answered to a plain request:
// proxies' error pages quote the request that failed.
func (s *session) screen(response *http.Response) error {
	if response.StatusCode == http.StatusProxyAuthRequired || response.Header["X-Squid-Error"] != nil {
		return upstreamRefusal(response.StatusCode)
	}
	_, secret, hasSecret := strings.Cut(s.rules.upstream.Authorization, " ")
	if !hasSecret || response.StatusCode < http.StatusBadRequest {
		return nil
	}
	page, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxErrorPage))
	response.Header.Del("Proxy-Authenticate")
	text := strings.ToLower(fmt.Sprint(response.Status, response.Header, string(page)))
	secret = strings.ToLower(strings.TrimRight(secret, "="))
	quotes := strings.Contains(text, "proxy-authorization") || strings.Contains(text, secret)
	if err != nil || quotes || response.Header["Content-Encoding"] != nil {
		// It may as well be the server's own page, so its status stands.
		page = []byte("gojail: this error page is withheld, since it could quote the credentials of --upstream-proxy\n")
		response.Status, response.Header = "", http.Header{}
		response.ContentLength, response.TransferEncoding = int64(len(page)), nil
	}
	response.Body = io.NopCloser(bytes.NewReader(page))
	return nil
}
