package egress

import (
	"errors"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const encodedSlash = "%2F"

// canonicalPath returns the one spelling by which a path is matched and reported. It refuses one
// that two servers could take for different paths.
func canonicalPath(written string) (string, error) {
	decoded, err := url.PathUnescape(written)
	folded := norm.NFKC.String(decoded) // some servers take a full-width dot or slash for the real one
	switch {
	case err != nil || !strings.HasPrefix(written, "/") || strings.Contains(written, "#"):
		return "", errors.New("the path must start with /, and have no # or stray %")
	case !utf8.ValidString(decoded) || strings.ContainsFunc(decoded, unicode.IsControl):
		return "", errors.New("the path has a control character, or is not UTF-8")
	case strings.ContainsAny(folded, `\;`) || strings.Contains(folded, "//") ||
		strings.Count(folded, "/") != strings.Count(decoded, "/"):
		return "", errors.New(`the path has a \, a ; or a doubled or disguised /`)
	case hasEscape(folded, func(byte) bool { return true }) || strings.Contains(strings.ToLower(folded), "%u"):
		return "", errors.New("the path is percent-encoded twice")
	case hasEscape(written, isNeverEncoded):
		return "", errors.New("the path has a percent-encoded letter, digit or dot")
	}
	for segment := range strings.FieldsFuncSeq(folded, func(c rune) bool { return c == '/' }) {
		// One that decodes a path and passes it on may end it at any of these.
		if end := strings.IndexAny(segment+"?", "?# "); only(segment, ". ") || end > 0 && only(segment[:end], ".") {
			return "", errors.New("the path has a segment of dots")
		}
	}
	segments := strings.Split(written, "/")
	for i, segment := range segments {
		segment, _ = url.PathUnescape(segment)
		segments[i] = strings.ReplaceAll((&url.URL{Path: "/" + segment}).EscapedPath()[1:], "/", encodedSlash)
	}
	return strings.Join(segments, "/"), nil
}

func hasEscape(path string, isMeant func(byte) bool) bool {
	for i := range len(path) - 2 {
		if path[i] != '%' {
			continue
		}
		if decoded, err := url.PathUnescape(path[i : i+3]); err == nil && isMeant(decoded[0]) {
			return true
		}
	}
	return false
}

func isNeverEncoded(c byte) bool { return c == '.' || isAlphanumeric(c) }

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }
