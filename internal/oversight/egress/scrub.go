//go:build !lean

package egress

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// A form is one way in which a reply may spell a value, and a mask of the same length for it.
type form struct {
	text, mask []byte
	isWord     bool // it has only the bytes of a usual token
}

// formsOf covers Basic whatever comes before the value in it, and what JSON and URLs make of the value.
func formsOf(secrets []secret) (forms []form) {
	add := func(text, mask string) {
		if !slices.ContainsFunc(forms, func(f form) bool { return string(f.text) == text }) {
			mask = (mask + strings.Repeat("x", len(text)))[:len(text)]
			isWord := !slices.ContainsFunc([]byte(text), func(c byte) bool { return !isInWords(c) })
			forms = append(forms, form{[]byte(text), []byte(mask), isWord})
		}
	}
	for _, s := range secrets {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s.value)
		spellings := [][2]string{{s.value, s.placeholder}, {quoted, s.placeholder}}
		for offset := range 3 {
			spellings = append(spellings, [2]string{inBase64(s.value, offset), inBase64(s.placeholder, offset)})
		}
		for _, spelling := range spellings {
			text, mask := spelling[0], spelling[1]
			add(text, mask)
			add(strings.ReplaceAll(text, "/", `\/`), mask)
			add(url.QueryEscape(text), mask)
		}
	}
	slices.SortStableFunc(forms, func(a, b form) int { return len(a.text) - len(b.text) }) // the longest masks last
	return forms
}

// inBase64 returns the characters that depend only on the text, when that many bytes come before it.
func inBase64(text string, offset int) string {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(8*offset+5)/6 : 8*(offset+len(text))/6]
}

func isInWords(c byte) bool { return isAlphanumeric(c) || strings.IndexByte(`-_.~+/=%\`, c) >= 0 }

// A scrubber masks the forms in a stream, wherever that is cut.
type scrubber struct {
	forms       []form
	raw, masked []byte // of the same length
	passed      int    // the start of both that the last call returned
}

// pass takes the next piece, and returns what may be sent on. That is valid until the next call.
func (s *scrubber) pass(piece []byte, isLast bool) []byte {
	s.raw = append(slices.Delete(s.raw, 0, s.passed), piece...)
	s.masked = append(slices.Delete(s.masked, 0, s.passed), piece...)
	s.passed = len(s.raw)
	for _, f := range s.forms {
		for from := 0; ; from++ {
			at := bytes.Index(s.raw[from:], f.text)
			if at < 0 {
				break
			}
			from += at
			copy(s.masked[from:], f.mask)
		}
		if !isLast {
			s.passed = min(s.passed, f.mayBeginAt(s.raw))
		}
	}
	return s.masked[:s.passed]
}

// mayBeginAt returns where the form may have begun that has not ended yet, or else the length of the text.
// It compares only the first two bytes. A program sees how much is held back, and if that depended on the
// rest, it could have the host send guesses and learn the value byte by byte.
func (f form) mayBeginAt(text []byte) int {
	const compared = 2
	start := len(text)
	for i := len(text) - 1; i >= 0 && len(text)-i < len(f.text); i-- {
		if c := text[i]; c < ' ' || f.isWord && !isInWords(c) {
			break
		}
		if bytes.HasPrefix(f.text, text[i:min(i+compared, len(text))]) {
			start = i
		}
	}
	return start
}

func scrubText(forms []form, text string) string {
	return string((&scrubber{forms: forms}).pass([]byte(text), true))
}
