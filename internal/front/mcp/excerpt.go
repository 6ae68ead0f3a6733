package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/text/printable"
)

// excerpt returns text as UTF-8, without its middle if it would take more than room bytes
// to show. The end is kept because errors and totals come last.
func excerpt(text string, room int) (_ string, cut bool) {
	cut = fit(text, room) < len(text)
	if cut {
		head, tail := fit(text, room/2), len(text)
		for room /= 2; tail > head; {
			_, size := utf8.DecodeLastRuneInString(text[:tail])
			room -= width(text[tail-size : tail])
			if room < 0 {
				break
			}
			tail -= size
		}
		text = fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", text[:head], tail-head, text[tail:])
	}
	return strings.ToValidUTF8(text, "\uFFFD"), cut
}

// fit returns the length of the longest start of text that can be shown in room bytes.
func fit(text string, room int) (length int) {
	for length < len(text) {
		_, size := utf8.DecodeRuneInString(text[length:])
		room -= width(text[length : length+size])
		if room < 0 {
			break
		}
		length += size
	}
	return length
}

// width counts a control character at the length of its escape.
func width(character string) int { return len(printable.Text(character)) }
