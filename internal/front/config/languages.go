package config

import (
	"slices"
	"strings"
)

// Languages is the key whose tables define languages. It is no flag.
const Languages = "languages"

// addToLanguage takes an entry with its whole key, however that is divided among headers, dots and inline tables.
func (l *loader) addToLanguage(key []string, e entry) error {
	const example = `write [languages.ruby], and under it file = "main.rb" and run = ["ruby", "main.rb"]`
	const fieldDepth = 3
	switch {
	case len(key) > fieldDepth || strings.HasPrefix(e.text, "[[") || len(key) == fieldDepth && e.isHeader():
		return lineError(e.line, "this is no language: %s", example)
	case e.isHeader() && len(key) == 1:
		return nil
	case e.isHeader():
		l.settings = append(l.settings, Setting{Key: Languages, Line: e.line, Language: key[1]})
		return l.define(Languages, key[1], e.line)
	case len(key) < fieldDepth && e.value()[0] != '{':
		return lineError(e.line, "%.60s is not a table: %s", strings.Join(key, "."), example)
	case len(key) < fieldDepth:
		for _, item := range e.items() {
			if err := l.addToLanguage(slices.Concat(key, item.key), item); err != nil {
				return err
			}
		}
		return nil
	}
	s := Setting{Key: Languages, Line: e.line, Language: key[1], Field: flagName(key[2])}
	if !slices.Contains([]string{"file", "compile", "run"}, s.Field) {
		return lineError(e.line, "a language has file, compile and run, and not %.60q: a flag goes above the first [header]", key[2])
	} else if e.value()[0] == '{' {
		return lineError(e.line, "%s is a table: %s", s.Field, example)
	}
	if err := l.define(Languages, s.Language+"."+s.Field, e.line); err != nil {
		return err
	}
	err := l.addValue(&s, e)
	l.settings = append(l.settings, s)
	return err
}
