package config

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// An entry is a [header] or a key = value pair. The decoder gets one at a time, since a document decoded whole
// loses what settings need: their order and lines, the digits of 3.10, and the label app beside app.version.
type entry struct {
	key  []string
	line int
	text string // from its first character
}

func (e entry) isHeader() bool { return e.text[0] == '[' }

// value returns what follows the key. A key with = in it is refused whatever its value.
func (e entry) value() string {
	_, text, _ := strings.Cut(e.text, "=")
	return strings.TrimLeft(text, " \t")
}

// parseKey checks an entry's syntax and returns its key, which a strict decoder names as having no field.
// There is none in a blank line or a comment.
func parseKey(text string) ([]string, *toml.DecodeError) {
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&struct{}{})
	fault, found := errors.AsType[*toml.DecodeError](err)
	if found && len(fault.Key()) > 0 {
		return fault.Key(), nil
	}
	return nil, fault
}

// eachEntry tries a line at a time, and more for as long as a value goes on. keys are for its advice.
func eachEntry(text string, keys []string, visit func(entry) error) error {
	start, end, first := 0, 0, 1
	for line := range strings.Lines(text) {
		begun := start < end
		end += len(line)
		last := end == len(text)
		if begun && !last && !strings.ContainsAny(line, "]}") && !hasTripleQuote(line) {
			continue // nothing here can end a value
		}
		e := entry{line: first, text: strings.TrimLeft(text[start:end], " \t")}
		lines := strings.Count(e.text, "\n")
		padding := "\n" // a fault there means only that the value is unfinished
		if last {
			padding = ""
		}
		key, fault := parseKey(e.text + padding)
		if fault != nil {
			row, _ := fault.Position()
			if row > lines && !last {
				continue
			}
			return syntaxError(text, first+row-1, fault, keys)
		}
		if key != nil {
			e.key = key
			if err := visit(e); err != nil {
				return err
			}
		}
		start, first = end, first+lines
	}
	return nil
}

func hasTripleQuote(line string) bool {
	return strings.Contains(line, `"""`) || strings.Contains(line, `'''`)
}

// items returns the pairs of an inline table, or the elements of an array as pairs with no key.
func (e entry) items() (items []entry) {
	value := e.value()
	opening, closing := value[:1], "}"
	if opening == "[" {
		closing = "]"
	}
	for rest := skipGap(value[1:]); rest[:1] != closing; {
		end := itemLength(opening, rest, closing)
		item := entry{line: e.line, text: "item=" + rest[:end]}
		if opening == "{" {
			item = entry{line: e.line + strings.Count(value[:len(value)-len(rest)], "\n"), text: rest[:end]}
			item.key, _ = parseKey(item.text)
		}
		items, rest = append(items, item), skipGap(rest[end:])
	}
	return items
}

// itemLength finds the first comma or bracket that is outside the first item's strings and comments.
func itemLength(opening, items, closing string) int {
	for end, c := range items {
		if c == ',' || string(c) == closing {
			if _, fault := parseKey("list=" + opening + items[:end] + closing); fault == nil {
				return end
			}
		}
	}
	return len(items)
}

// skipGap skips the comma, white space and comments between two items.
func skipGap(text string) string {
	for {
		text = strings.TrimLeft(text, ", \t\n")
		if !strings.HasPrefix(text, "#") {
			return text
		}
		_, text, _ = strings.Cut(text, "\n")
	}
}
