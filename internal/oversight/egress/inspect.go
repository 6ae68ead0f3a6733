//go:build !lean

package egress

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An inspection is what the proxy has made of a request to a host with a secret or a URL rule. It is zero for others.
type inspection struct {
	method, path string
	secrets      string // the names of those that were sent
	advice       string // if a placeholder was not swapped
}

func writtenPath(u *url.URL) string { return cmp.Or(u.RawPath, u.EscapedPath(), "/") }

// inspect holds a request to the URL rules. Where neither those nor a policy read the path, any will do.
func (s *session) inspect(request *http.Request, to target, isTLS bool) error {
	method, written := request.Method, writtenPath(request.URL)
	path, ambiguity := canonicalPath(written)
	s.asked = inspection{method: method, path: cmp.Or(path, written)}
	isNarrowed := s.rules.isNarrowed(to.host)
	switch override := overrideIn(request); {
	case !isNarrowed && s.decide == nil:
	case isNarrowed && !isTLS:
		return refusal(to, "plain HTTP to %s is refused, since that host gets only what --allow-url names: use https://", to)
	case ambiguity != nil:
		return refusal(to, "%s to %s is refused, since servers could read it differently: %v", method, to, ambiguity)
	case !only(method, methodLetters):
		return refusal(to, "the method %.32q is refused, since servers could read it differently: write it in capitals", method)
	case override != "":
		return refusal(to, "%s to %s is refused: with %s, the server could take it for another method or path", method, to, override)
	case isNarrowed && !slices.ContainsFunc(s.rules.urls, func(u urlRule) bool { return u.matches(to, method, path) }):
		return refusal(to, "no rule allows this request: allow it with %s", urlFlag(to, method, path))
	}
	return nil
}

// overrideIn finds what web frameworks take in place of the request line.
func overrideIn(request *http.Request) string {
	for name := range request.Header {
		switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url":
			return "the header " + name
		}
	}
	if request.URL.Query().Has("_method") {
		return "_method in its query"
	}
	return ""
}
