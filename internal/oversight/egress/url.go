package egress

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

const methodLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ-"

// A urlRule is one --allow-url.
type urlRule struct {
	host     rule     // with a port
	methods  []string // none for all
	path     string   // as canonicalPath spells it
	isPrefix bool
}

func parseURLRule(text string) (u urlRule, err error) {
	const scheme = "https://"
	before, rest, isURL := strings.Cut(text, "://")
	at := strings.LastIndexAny(before, " \t") + 1
	if !isURL || !strings.EqualFold(before[at:]+"://", scheme) {
		return u, errors.New("write [METHOD[,METHOD]] https://HOST[:PORT]/PATH, as in 'GET https://example.org/docs/*'")
	}
	if methods := strings.TrimSpace(before[:at]); methods != "" {
		for method := range strings.SplitSeq(strings.ToUpper(methods), ",") {
			if method = strings.TrimSpace(method); method == "" || !only(method, methodLetters) {
				return u, errors.New("methods are words with commas between them, as in GET,HEAD; leave them out for all")
			}
			u.methods = append(u.methods, method)
		}
	}
	host, path, hasPath := strings.Cut(rest, "/")
	path, u.isPrefix = strings.CutSuffix("/"+path, "*")
	if u.host, err = parseDecrypted(host); err != nil {
		return u, err
	}
	u.host.port = cmp.Or(u.host.port, 443)
	switch {
	case !hasPath:
		return u, errors.New("it has no path: end it with /* for all paths")
	case strings.ContainsAny(path, "?#"):
		return u, errors.New("a rule has no query or fragment: only the path is compared")
	case strings.Contains(path, "*"):
		return u, errors.New("a * can only be the end of a path; write %2A for the character")
	case strings.ContainsAny(path, " \t") || strings.Contains(path, "://"):
		return u, errors.New("give each rule a flag of its own, with its methods first; write %20 for a space")
	}
	const restOfSegment = "x" // a prefix may end within one
	if u.isPrefix {
		path += restOfSegment
	}
	if u.path, err = canonicalPath(path); u.isPrefix {
		u.path = strings.TrimSuffix(u.path, restOfSegment)
	}
	return u, err
}

// matches takes a canonical path.
func (u urlRule) matches(to target, method, path string) bool {
	if !u.host.matches(to) || u.methods != nil && !slices.Contains(u.methods, method) {
		return false
	}
	rest, isBeneath := strings.CutPrefix(path, u.path)
	return isBeneath && (rest == "" || u.isPrefix && !hasDoubtfulSlash(rest))
}

// hasDoubtfulSlash finds an encoded one, but for that in npm's @scope%2Fname.
func hasDoubtfulSlash(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool {
		slashes := strings.Count(segment, encodedSlash)
		return slashes > 1 || slashes == 1 && segment[0] != '@'
	})
}

// isNarrowed reports whether a host has URL rules, and so gets no other request, on any port.
func (r *Rules) isNarrowed(host string) bool {
	return slices.ContainsFunc(r.urls, func(u urlRule) bool { return u.host.names(host) })
}

// urlFlag is the flag that would allow a request.
func urlFlag(to target, method, path string) string {
	if to.port == 443 {
		to.port = 0
	}
	return "--allow-url '" + strings.TrimSpace(method+" https://"+to.String()+path) + "'"
}
