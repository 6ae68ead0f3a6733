// Package printable makes untrusted text safe to show on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes, as Go would, whatever could move the cursor, hide text or reorder it: control characters
// (newlines too), invisible format characters such as bidi overrides, and invalid UTF-8.
// It is for reading only: backslashes stay as they are, so it cannot be undone.
func Line(s string) string { return escape(s, "") }

// Text is Line, but keeps newlines and tabs.
func Text(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || hidden(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			out.WriteString(s[copied:i])
			out.WriteString(quoted[1 : len(quoted)-1])
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

func hidden(r rune) bool {
	switch {
	case r <= unicode.MaxLatin1:
		return unicode.IsControl(r)
	case r == '\u200c', r == '\u200d': // Persian, Indic scripts and emoji are spelled with these joiners.
		return false
	}
	return unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}
