package audit

import (
	"encoding/base64"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// encoder appends JSON fields. It stands in for encoding/json, whose reflection was measured at 4% of a start.
// Text that is not UTF-8 gets a twin field, NAME_base64, of the same shape and with the exact bytes.
type encoder struct{ buf []byte }

func (e *encoder) separate() {
	if last := e.buf[len(e.buf)-1]; last != '{' && last != '[' {
		e.buf = append(e.buf, ',')
	}
}

func (e *encoder) key(name string) {
	e.separate()
	e.quote(name)
	e.buf = append(e.buf, ':')
}

func (e *encoder) integer(name string, n int64) {
	e.key(name)
	e.buf = strconv.AppendInt(e.buf, n, 10)
}

func (e *encoder) decimal(name string, f float64) {
	if math.IsNaN(f) || math.IsInf(f, 0) { // JSON has no spelling for these.
		f = 0
	}
	e.key(name)
	e.buf = strconv.AppendFloat(e.buf, f, 'f', -1, 64)
}

func (e *encoder) boolean(name string, b bool) {
	e.key(name)
	e.buf = strconv.AppendBool(e.buf, b)
}

func (e *encoder) text(name, s string) {
	e.key(name)
	e.quote(s)
	if notUTF8(s) {
		e.key(name + "_base64")
		e.quoteBase64(s)
	}
}

func (e *encoder) optional(name, s string) {
	if s != "" {
		e.text(name, s)
	}
}

func (e *encoder) texts(name string, items []string) {
	list(e, name, items, maxRecord, e.quote)
	if slices.ContainsFunc(items, notUTF8) {
		list(e, name+"_base64", items, maxRecord, e.quoteBase64)
	}
}

func (e *encoder) textMap(name string, m map[string]string) {
	if len(m) == 0 {
		return
	}
	lossy := false
	write := func(name string, quote func(string)) {
		e.object(name, func() {
			for _, key := range slices.Sorted(maps.Keys(m)) {
				e.separate()
				quote(key)
				e.buf = append(e.buf, ':')
				quote(m[key])
				lossy = lossy || notUTF8(key) || notUTF8(m[key])
			}
		})
	}
	write(name, e.quote)
	if lossy {
		write(name+"_base64", e.quoteBase64)
	}
}

func (e *encoder) object(name string, fields func()) {
	e.key(name)
	e.braces(fields)
}

func (e *encoder) braces(fields func()) {
	e.buf = append(e.buf, '{')
	fields()
	e.buf = append(e.buf, '}')
}

// list writes items until they have taken budget bytes, and counts the rest in NAME_omitted.
func list[T any](e *encoder, name string, items []T, budget int, write func(T)) {
	if len(items) == 0 {
		return
	}
	e.key(name)
	e.buf = append(e.buf, '[')
	for limit := len(e.buf) + budget; len(items) > 0 && len(e.buf) < limit; items = items[1:] {
		e.separate()
		write(items[0])
	}
	e.buf = append(e.buf, ']')
	if len(items) > 0 {
		e.integer(name+"_omitted", int64(len(items)))
	}
}

func objects[T any](e *encoder, name string, items []T, budget int, fields func(T)) {
	list(e, name, items, budget, func(item T) { e.braces(func() { fields(item) }) })
}

func (e *encoder) quote(s string) {
	buf := append(e.buf, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			buf = append(buf, '\\', byte(r))
		case ' ' <= r && r <= '~':
			buf = append(buf, byte(r))
		case r == '\n':
			buf = append(buf, `\n`...)
		case r == '\t':
			buf = append(buf, `\t`...)
		default:
			buf = appendInert(buf, r)
		}
	}
	e.buf = append(buf, '"')
}

// appendInert escapes more than JSON demands, so that the log is safe to cat and no tool sees a line break in it.
func appendInert(buf []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r) {
		return append(buf, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
	}
	return utf8.AppendRune(buf, r)
}

func (e *encoder) quoteBase64(s string) {
	e.buf = append(base64.StdEncoding.AppendEncode(append(e.buf, '"'), []byte(s)), '"')
}

func notUTF8(s string) bool { return !utf8.ValidString(s) }
