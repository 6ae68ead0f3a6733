package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{"naïve 日本 \\n \ufffd", "naïve 日本 \\n \ufffd", "naïve 日本 \\n \ufffd"},
		{"a\nb\tc\r", `a\nb\tc\r`, "a\nb\tc\\r"},
		{"\x1b[2J\x7f\x00", `\x1b[2J\x7f\x00`, `\x1b[2J\x7f\x00`},
		{"\u009b\u202e\u2066\u2028z", `\u009b\u202e\u2066\u2028z`, `\u009b\u202e\u2066\u2028z`},
		{"\x9b\xe2\x80", `\x9b\xe2\x80`, `\x9b\xe2\x80`},
	} {
		if line, text := Line(c.in), Text(c.in); line != c.line || text != c.text {
			t.Errorf("%q: Line = %q, Text = %q; want %q, %q", c.in, line, text, c.line, c.text)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("a\x1b]0;title\a\xff\u202e\u0085")
	f.Fuzz(func(t *testing.T, s string) {
		got := Line(s)
		unsafe := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unsafe) || Line(got) != got {
			t.Errorf("Line(%q) = %q", s, got)
		}
	})
}
