package config

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/text/units"
)

// syntaxError gives a remedy for the usual slips.
func syntaxError(text string, line int, fault error, keys []string) error {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	line = min(line, len(lines))
	complaint := strings.TrimPrefix(fault.Error(), "toml: ")
	return lineError(line, "%s", cmp.Or(remedy(lines[line-1], complaint, keys), "not valid TOML: "+complaint))
}

func remedy(line, complaint string, keys []string) string {
	key, value, assigned := strings.Cut(line, "=")
	value, _, _ = strings.Cut(value, "#")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	isFlag := slices.Contains(keys, flagName(key))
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
	case isFlag && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")):
		return "write " + key + " = " + strings.ToLower(value) + ", in lower case"
	case isFlag && isQuantity(value): // Any other value may be a secret.
		return "the value needs quotes: write " + key + ` = "` + value + `"`
	}
	return `the value needs quotes: write ` + key[:min(len(key), 60)] + ` = "..."`
}

func isQuantity(value string) bool {
	_, notSize := units.ParseSize(value)
	_, notDuration := units.ParseDuration(value)
	return len(value) < 20 && (notSize == nil || notDuration == nil)
}
