// Package decode turns text into UTF-8, however an editor or a shell saved it.
package decode

import (
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Mark is the byte order mark. Files joined with cat have one at the start of a later line too.
const Mark = "\ufeff"

// decoder drops a leading mark, and converts the UTF-16 that one announces, with U+FFFD for what is damaged.
// Any other bytes pass unchanged, valid or not.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Reader decodes a stream. It yields nothing before the stream's third byte, or its end.
func Reader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Text decodes the whole of a file.
func Text[T string | []byte](data T) T {
	text, _, _ := transform.String(decoder(), string(data)) // it cannot fail
	return T(text)
}

// IsUTF16 reports whether Text would convert data.
func IsUTF16(data string) bool {
	return strings.HasPrefix(data, "\xff\xfe") || strings.HasPrefix(data, "\xfe\xff")
}

// WithoutCutRune keeps text that was cut in the middle of a character from passing for binary data.
func WithoutCutRune(text []byte) []byte {
	for back := 1; back < utf8.UTFMax && back <= len(text); back++ {
		if tail := text[len(text)-back:]; utf8.RuneStart(tail[0]) {
			if !utf8.FullRune(tail) {
				return text[:len(text)-back]
			}
			break
		}
	}
	return text
}
