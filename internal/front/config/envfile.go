package config

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ReadEnvFile returns the NAME=value pairs of an --env-file, in order. A NAME alone takes its value from lookup,
// and is left out if it has none. The file holds secrets, so an error quotes nothing from it.
func ReadEnvFile(path string, lookup func(string) (string, bool)) ([]string, error) {
	return parseFile(path, func(text string) ([]string, error) { return parseEnv(text, lookup) })
}

func parseEnv(text string, lookup func(string) (string, bool)) ([]string, error) {
	var pairs []string
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if !utf8.ValidString(line) {
			return nil, lineError(i+1, "the line is not UTF-8: save the file as UTF-8")
		}
		name, value, assigned := strings.Cut(line, "=")
		words := strings.Fields(name)
		if len(words) == 2 && words[0] == "export" {
			words = words[1:]
		}
		if len(words) != 1 || strings.ContainsFunc(words[0], foreignToNames) {
			return nil, lineError(i+1, "expected NAME=value or NAME, with a name of letters, digits, _ . and -")
		}
		value, err := unquote(strings.TrimSpace(value))
		if err != nil {
			return nil, lineError(i+1, "%v", err)
		}
		if !assigned {
			value, assigned = lookup(words[0])
		}
		if assigned {
			pairs = append(pairs, words[0]+"="+value)
		}
	}
	return pairs, nil
}

func foreignToNames(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
}

// unquote removes the quotes round a value, and a comment after them. Nothing inside is an escape.
func unquote(value string) (string, error) {
	if value == "" || value[0] != '"' && value[0] != '\'' {
		// Docker would keep what looks like a comment, and a shell would drop it.
		if slices.Contains(strings.Fields(value), "#") && value != "#" {
			return "", errors.New("a lone # may be a comment or part of the value: put the value in quotes")
		}
		return value, nil
	}
	inside, after, closed := strings.Cut(value[1:], value[:1])
	if !closed {
		return "", errors.New("the value's quote is not closed on this line: pass a value of several lines with --env")
	}
	if comment := strings.TrimSpace(after); after != "" && (comment == after || comment[0] != '#') {
		return "", errors.New("text follows the value's closing quote: wrap the whole value in the other kind of quote")
	}
	return inside, nil
}
