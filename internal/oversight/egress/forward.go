package egress

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/httpwire"
)

// forward serves a plain request. An error, which is io.EOF if nothing went wrong, ends the session.
func (s *session) forward(request *httpwire.Request) error {
	to, path, err := s.splitURL(request.Target)
	if err != nil {
		return err
	}
	outgoing, err := rewrite(request, to, path)
	if err != nil {
		return err
	}
	if s.upstream != nil && strings.EqualFold(request.Method, "TRACE") {
		return refusal(to, "TRACE to %s is refused, since it would echo the credentials of --upstream-proxy", to)
	}
	r, err := s.admit(s.ctx, to)
	if err != nil {
		return err
	}
	// A pinned name is tunnelled instead: given its address in a URL, a proxy would replace the Host header.
	toProxy := r.addresses == nil
	var server *link
	if toProxy {
		outgoing.Target = "http://" + strings.TrimSuffix(to.String(), ":80") + path
		outgoing.Header = s.withCredentials(outgoing.Header.Without("max-forwards"))
		server, err = s.dialUpstream()
	} else {
		server, err = s.connect(r)
	}
	if err != nil {
		return failure(to, err)
	}
	e := exchange{session: s, to: to, request: request, server: server, toProxy: toProxy, unrecorded: true}
	return e.run(outgoing)
}

// splitURL takes apart the absolute URL that a proxy is asked for.
func (s *session) splitURL(url string) (to target, path string, err error) {
	scheme, rest, found := strings.Cut(url, "://")
	if !found || strings.HasPrefix(url, "/") {
		return to, "", badRequest(to, "this is a proxy: ask for an absolute http:// URL, or CONNECT")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	if to, err = parseRequested(rest[:end]); err != nil {
		return to, "", err
	}
	if strings.EqualFold(scheme, "https") {
		to.port = cmp.Or(to.port, 443)
		return to, "", s.needsTunnel(to)
	}
	if !strings.EqualFold(scheme, "http") {
		return to, "", badRequest(to, "only http:// URLs are forwarded: reach %s through CONNECT", to)
	}
	to.port = cmp.Or(to.port, 80)
	return to, "/" + strings.TrimPrefix(rest[end:], "/"), nil
}

// needsTunnel answers a client that leaves TLS to its proxy. It names all that the user must change.
func (s *session) needsTunnel(to target) *stop {
	stopped := badRequest(to, "https://%s was requested without TLS, as BusyBox's wget does through a proxy, "+
		"and gojail does not add it: use a client that sends CONNECT, such as curl, GNU wget or Python", to)
	if !s.rules.allows(to) {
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

// rewrite returns the request as the server is to see it, or refuses one that names another host.
func rewrite(request *httpwire.Request, to target, path string) (*httpwire.Request, error) {
	host := strings.TrimSuffix(to.String(), ":80")
	if hosts := request.Header.Values("Host"); hosts != nil {
		named, err := parseRequested(hosts[0])
		if err != nil {
			return nil, err
		}
		if refused := mismatch("Host header", named, to); refused != nil {
			return nil, refused
		}
		host = named.String()
	}
	header := append(httpwire.Header{{Name: "Host", Value: host}}, endToEnd(request.Header).Without("host")...)
	// The server closes after this one request. So even one that ignores a body cannot take it for the next request.
	connection := httpwire.Header{{Name: "Connection", Value: "close"}}
	if wantsWebSocket(request) {
		connection = webSocketUpgrade()
	}
	return &httpwire.Request{Method: request.Method, Target: path, Header: append(header, connection...), Length: request.Length}, nil
}

func mismatch(source string, named, to target) *stop {
	named.port = cmp.Or(named.port, to.port)
	if named != to {
		return refusal(named, "the %s names %s on a connection to %s: connect to it by its own name, with %s", source, named, to, allowFlag(named))
	}
	return nil
}

// wantsWebSocket reports the only upgrade that is passed on. After one to HTTP/2, requests could name any host.
func wantsWebSocket(request *httpwire.Request) bool {
	return request.Length == httpwire.NoBody && slices.Equal(request.Header.List("Upgrade"), []string{"websocket"})
}

func webSocketUpgrade() httpwire.Header {
	return httpwire.Header{{Name: "Connection", Value: "Upgrade"}, {Name: "Upgrade", Value: "websocket"}}
}

// endToEnd drops the fields that concern only the connection on which they came.
func endToEnd(header httpwire.Header) httpwire.Header {
	return header.Without(append(header.List("Connection"), "connection", "keep-alive", "te", "trailer", "upgrade",
		"proxy-connection", "proxy-authorization", "proxy-authenticate", "proxy-authentication-info")...)
}
