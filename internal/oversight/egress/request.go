//go:build !lean

package egress

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// servePlain serves a request outside a tunnel.
func (s *session) servePlain(request *http.Request) error {
	to, err := s.targetOf(request.URL)
	if err == nil {
		err = settleHost(request, to)
	}
	if err == nil && s.rules.Inspects(to.host, to.port) {
		err = s.inspect(request, to, false)
	}
	if err != nil {
		return err
	}
	if s.rules.upstream != nil && strings.EqualFold(request.Method, http.MethodTrace) {
		return refusal(to, "TRACE to %s is refused, since it would echo the credentials of --upstream-proxy", to)
	}
	r, err := s.admit(s.ctx, to, s.asked)
	if err != nil {
		return err
	}
	// A pinned name is tunnelled instead: given its address in a URL, a proxy would replace the Host header.
	e := exchange{session: s, to: to, request: request, toProxy: r.addresses == nil, unrecorded: true}
	if e.toProxy {
		e.server, err = s.dialUpstream()
	} else {
		e.server, err = s.connect(r)
	}
	if err != nil {
		return failure(to, err)
	}
	return e.run()
}

// serveTunnelled serves a request inside a tunnel, on a new connection if server is nil.
func (s *session) serveTunnelled(request *http.Request, r route, server *link) error {
	err := s.checkTunnelled(request, r.target)
	if err != nil {
		return err
	}
	if server == nil {
		server, err = s.connect(r)
	}
	if err != nil {
		return failure(r.target, err)
	}
	e := exchange{session: s, to: r.target, request: request, server: server}
	return e.run()
}

func (s *session) checkTunnelled(request *http.Request, to target) error {
	if strings.EqualFold(request.Method, http.MethodConnect) {
		return refusal(to, "CONNECT inside the tunnel to %s is refused: chain to a proxy with --upstream-proxy", to)
	}
	if request.URL.IsAbs() {
		named, err := s.targetOf(request.URL)
		if err := cmp.Or(err, mismatch("URL", named, to)); err != nil {
			return err
		}
	}
	return settleHost(request, to)
}

// settleHost gives a request the Host header to send, or refuses one that names another host than it goes to.
func settleHost(request *http.Request, to target) error {
	if request.Host == "" {
		request.Host = strings.TrimSuffix(to.String(), ":80")
		return nil
	}
	named, err := parseRequested(request.Host)
	request.Host = named.String()
	return cmp.Or(err, mismatch("Host header", named, to))
}

// targetOf reads the absolute URL that a proxy is asked for.
func (s *session) targetOf(u *url.URL) (target, error) {
	if !u.IsAbs() {
		return target{}, badRequest(target{}, "this is a proxy: ask for an absolute http:// URL, or CONNECT")
	}
	authority := u.Host
	if u.User != nil {
		authority = "@" + authority // and so malformed
	}
	to, err := parseRequested(authority)
	switch {
	case err != nil:
		return to, err
	case u.Scheme == "https":
		to.port = cmp.Or(to.port, 443)
		return to, s.needsTunnel(to)
	case u.Scheme != "http":
		return to, badRequest(to, "only http:// URLs are forwarded: reach %s through CONNECT", to)
	}
	to.port = cmp.Or(to.port, 80)
	return to, nil
}

// needsTunnel answers a client that leaves TLS to its proxy. It names all that the user must change.
func (s *session) needsTunnel(to target) error {
	stopped := badRequest(to, "https://%s was requested without TLS, as BusyBox's wget does through a proxy, "+
		"and gojail does not add it: use a client that sends CONNECT, such as curl, GNU wget or Python", to)
	if !s.rules.allows(to) && !s.rules.isNarrowed(to.host) {
		stopped.reason += ", and allow the host with " + allowFlag(to)
	}
	return stopped
}

// parseRequested is parseTarget for what the jail wrote.
func parseRequested(text string) (target, error) {
	to, err := parseTarget(text)
	if err != nil {
		text = printable(withoutCredentials(text), maxName)
		return to, badRequest(target{host: text}, "the host %q is malformed: %v", text, err)
	}
	return to, nil
}

func mismatch(source string, named, to target) error {
	named.port = cmp.Or(named.port, to.port)
	if named != to {
		return refusal(named, "the %s names %s on a connection to %s: connect to it by its own name, with %s",
			source, named, to, allowFlag(named))
	}
	return nil
}
