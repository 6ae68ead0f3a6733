package egress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/httpwire"
)

const maxErrorPage = 256 << 10

func (s *session) dialUpstream() (*link, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.limits.connect)
	defer cancel()
	conn, err := s.upstream.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("--upstream-proxy: %w", err)
	}
	return s.link(conn), nil
}

func (s *session) withCredentials(header httpwire.Header) httpwire.Header {
	if credentials := s.rules.upstream.Authorization; credentials != "" {
		return append(header, httpwire.Field{Name: "Proxy-Authorization", Value: credentials})
	}
	return header
}

// connectUpstream has the upstream proxy open a tunnel. Of its answer, only the status number goes further.
func (s *session) connectUpstream(to target) (*link, error) {
	server, err := s.dialUpstream()
	if err != nil {
		return nil, err
	}
	request := httpwire.Request{Method: "CONNECT", Target: to.String(), Length: httpwire.NoBody,
		Header: s.withCredentials(httpwire.Header{{Name: "Host", Value: to.String()}})}
	server.expect(s.limits.connect)
	var response *httpwire.Response
	if err = request.Write(server, nil); err == nil {
		response, err = httpwire.ReadResponse(server.in, request.Method)
	}
	if err == nil && response.Status/100 != 2 {
		err = upstreamRefusal(response.Status)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	server.expect(0)
	return server, nil
}

func upstreamRefusal(status int) error {
	if status == 407 {
		return fmt.Errorf("the upstream proxy answered %d: check the USER:PASSWORD in --upstream-proxy", status)
	}
	return fmt.Errorf("the upstream proxy answered %d", status)
}

// screen returns the body of what the upstream proxy answered to a plain request, unless it
// could reveal the credentials: proxies' error pages quote the request that failed.
func (s *session) screen(response *httpwire.Response, server *link) (io.Reader, error) {
	if response.Status == 407 || response.Header.Values("X-Squid-Error") != nil {
		return nil, upstreamRefusal(response.Status)
	}
	_, secret, hasSecret := strings.Cut(s.rules.upstream.Authorization, " ")
	if !hasSecret || response.Status < 400 {
		return response.Length.Body(server.in), nil
	}
	page, err := response.Length.ReadAll(server.in, maxErrorPage)
	text := strings.ToLower(fmt.Sprint(response.Reason, response.Header.Without("proxy-authenticate"), string(page)))
	quotes := func(s string) bool { return strings.Contains(text, strings.ToLower(s)) }
	if err != nil || response.Header.Values("Content-Encoding") != nil ||
		slices.ContainsFunc([]string{"Proxy-Authorization", strings.TrimRight(secret, "=")}, quotes) {
		// It may as well be the server's own page, so its status stands.
		page = []byte("gojail: this error page is withheld, since it could quote the credentials of --upstream-proxy\n")
		response.Reason, response.Header = "", nil
		if response.Length != httpwire.NoBody {
			response.Length = httpwire.Length(len(page))
		}
	}
	return bytes.NewReader(page), nil
}
