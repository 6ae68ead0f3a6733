package config

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gojail/gojail/internal/text/units"
)

// syntaxError gives the parser's error its line and, for the usual slips, a remedy.
func syntaxError(parser *unstable.Parser, keys []string) error {
	text := string(parser.Data())
	at := len(text)
	if err, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok && len(err.Highlight) > 0 {
		at = int(parser.Range(err.Highlight).Offset)
	}
	at = min(at, len(strings.TrimRight(text, "\n")))
	number := 1 + strings.Count(text[:at], "\n")
	line, _, _ := strings.Cut(text[strings.LastIndexByte(text[:at], '\n')+1:], "\n")
	if advice := remedy(line, parser.Error().Error(), keys); advice != "" {
		return lineError(number, "%s", advice)
	}
	return lineError(number, "not valid TOML: %v", parser.Error())
}

func remedy(line, complaint string, keys []string) string {
	key, value, assigned := strings.Cut(line, "=")
	value, _, _ = strings.Cut(value, "#")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	switch {
	case !utf8.ValidString(line):
		return "the line is not UTF-8: save the file as UTF-8"
	case strings.Contains(line, "\u00a0"):
		return "the line has a no-break space, as text copied from a web page may: use a plain one"
	case strings.HasPrefix(key, "```"):
		return "this is a Markdown fence: remove it and the closing one"
	case strings.Contains(complaint, "escape"):
		return "a backslash in double quotes starts an escape: double it, or use single quotes"
	case !assigned && strings.Contains(complaint, "'='"):
		return `expected TOML, such as memory = "256m"`
	case value == "" || strings.ContainsAny(value[:1], `"'[{`) || strings.ContainsAny(key, " \t\"'[{:,;"):
		return ""
	case strings.HasPrefix(value, "“") || strings.HasPrefix(value, "‘"):
		return `the quotes are curly: use straight ones (")`
	case slices.Contains(keys, flagName(key)) && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")):
		return "write " + key + " = " + strings.ToLower(value) + ", in lower case"
	case slices.Contains(keys, flagName(key)) && isQuantity(value): // Any other value may be a secret.
		return "the value needs quotes: write " + key + ` = "` + value + `"`
	}
	return `the value needs quotes: write ` + key[:min(len(key), 60)] + ` = "..."`
}

func isQuantity(value string) bool {
	_, notSize := units.ParseSize(value)
	_, notDuration := units.ParseDuration(value)
	return len(value) < 20 && (notSize == nil || notDuration == nil)
}
