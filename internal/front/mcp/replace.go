package mcp

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/text/decode"
)

// withNewlines is text as a model is shown it.
func withNewlines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// replaceOnce leaves every other byte as it is. Either kind of line ending matches the other,
// and the new text gets the kind that it finds.
func replaceOnce(content, old, replacement string) (edited string, line int, err error) {
	shown, old := withNewlines(content), withNewlines(old)
	first, last := strings.Index(shown, old), strings.LastIndex(shown, old)
	lineAt := func(offset int) int { return strings.Count(shown[:offset], "\n") + 1 }
	switch {
	case decode.IsUTF16(content):
		return "", 0, errors.New("it is UTF-16: convert it with iconv, or replace it with write_file")
	case strings.Contains(content, "\x00"):
		return "", 0, errors.New("it is binary: change it with a program")
	case old == "":
		return "", 0, errors.New("old is empty: give the text to replace, or use write_file")
	case !utf8.ValidString(content) && (first < 0 || utf8.RuneCountInString(replacement) != len(replacement)):
		return "", 0, errors.New("it is not UTF-8, so old and new must be ASCII, and old must be in it exactly: " +
			"convert it with iconv, or edit around the other characters")
	case first < 0 && strings.Contains(withoutSpace(shown), withoutSpace(old)):
		return "", 0, errors.New("old is in it only with other white space: copy it from read_file, with its tabs and spaces")
	case first < 0:
		return "", 0, errors.New("old is not in it: copy the text exactly from read_file")
	case first != last:
		return "", 0, fmt.Errorf("old must match once, and matches %d times, from line %d to line %d: add the lines around it",
			max(strings.Count(shown, old), 2), lineAt(first), lineAt(last))
	}
	start := offsetIn(content, first)
	end := start + offsetIn(content[start:], len(old))
	if endsLinesWithCR(content, start) {
		replacement = strings.ReplaceAll(withNewlines(replacement), "\n", "\r\n")
	}
	return content[:start] + replacement + content[end:], lineAt(first), nil
}

func withoutSpace(text string) string {
	return strings.NewReplacer(" ", "", "\t", "", "\n", "").Replace(text)
}

// offsetIn finds an offset of withNewlines(text) in text itself.
func offsetIn(text string, shown int) (offset int) {
	for range shown {
		if strings.HasPrefix(text[offset:], "\r\n") {
			offset++
		}
		offset++
	}
	return offset
}

// endsLinesWithCR goes by the line at offset, or by the one before a last line that has no ending.
func endsLinesWithCR(text string, offset int) bool {
	end := strings.LastIndexByte(text, '\n')
	if next := strings.IndexByte(text[offset:], '\n'); next >= 0 {
		end = offset + next
	}
	return end > 0 && text[end-1] == '\r'
}
