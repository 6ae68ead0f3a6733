// Package config reads the files that --config and --env-file name.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/gojail/gojail/internal/text/suggest"
)

// Setting is one flag's entry in a config file.
type Setting struct {
	Key    string   // spelled as in the keys given to Load
	Values []string // the text for each use of the flag; none for an empty array or table
	Line   int

	Language, Field string // if the Key is Languages
}

// Load reads a TOML file whose keys are among keys, and returns its settings in order.
func Load(path string, keys []string) ([]Setting, error) {
	return parseFile(path, func(text string) ([]Setting, error) { return parseTOML(text, keys) })
}

type loader struct {
	keys     []string
	settings []Setting
	defined  map[[2]string]int // the line of each key, and of each name in a key's table
	dotted   map[string]int    // the index in settings of each table that is written as key.name = value
	inTable  bool              // a [header] has been seen, so pairs belong to the last setting
	language []string          // the key of that header, if it is one of Languages
}

func parseTOML(text string, keys []string) ([]Setting, error) {
	l := loader{keys: keys, defined: map[[2]string]int{}, dotted: map[string]int{}}
	err := eachEntry(text, keys, l.add)
	return l.settings, err
}

func (l *loader) add(e entry) error {
	if e.isHeader() {
		l.language = nil
	}
	if l.language != nil {
		return l.addToLanguage(slices.Concat(l.language, e.key), e)
	} else if l.inTable && !e.isHeader() {
		return l.addPair(&l.settings[len(l.settings)-1], e.key, e)
	}
	key, err := l.known(e)
	if err != nil {
		return err
	}
	if key == Languages {
		if e.isHeader() {
			l.language = e.key
		}
		return l.addToLanguage(e.key, e)
	}
	if i, ok := l.dotted[key]; ok && !e.isHeader() && len(e.key) > 1 {
		return l.addPair(&l.settings[i], e.key[1:], e)
	}
	if err := l.define(key, "", e.line); err != nil {
		return err
	}
	l.settings = append(l.settings, Setting{Key: key, Line: e.line})
	setting := &l.settings[len(l.settings)-1]
	switch {
	case e.isHeader() && (len(e.key) > 1 || strings.HasPrefix(e.text, "[[")):
		return lineError(e.line, `%s cannot hold tables: write %[1]s = ["...", "..."], each as the flag takes it`, key)
	case e.isHeader():
		l.inTable = true
		return nil
	case len(e.key) > 1:
		l.dotted[key] = len(l.settings) - 1
		return l.addPair(setting, e.key[1:], e)
	}
	return l.addValue(setting, e)
}

func flagName(word string) string { return strings.TrimPrefix(suggest.Fold(word), "--") }

func (l *loader) known(e entry) (string, error) {
	key := flagName(e.key[0])
	if slices.Contains(l.keys, key) {
		return key, nil
	}
	advice := "keys are the long flags of gojail --help, with no [section] above them"
	if near := suggest.Closest(key, l.keys); near != "" {
		advice = fmt.Sprintf("did you mean %q?", near)
	}
	return "", lineError(e.line, "unknown key %.60q: %s", e.key[0], advice)
}

func (l *loader) define(key, name string, line int) error {
	if first, ok := l.defined[[2]string{key, name}]; ok {
		whole := strings.TrimSuffix(key+"."+name, ".")
		return lineError(line, "%.60s is given twice, first on line %d: keep one", whole, first)
	}
	l.defined[[2]string{key, name}] = line
	return nil
}

func (l *loader) addValue(s *Setting, e entry) error {
	if !strings.ContainsAny(e.value()[:1], "[{") {
		return s.addScalar("", e)
	}
	for _, item := range e.items() {
		var err error
		if item.key == nil {
			err = s.addScalar("", item)
		} else {
			err = l.addPair(s, item.key, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addPair adds NAME=value. A dotted name stays one name, as labels such as org.example.team are written.
func (l *loader) addPair(s *Setting, path []string, e entry) error {
	name := strings.Join(path, ".")
	if name == "" || strings.Contains(name, "=") {
		return lineError(e.line, "a name in %s is empty or holds =", s.Key)
	}
	// TOML puts everything after a header in its table, which would silently turn a limit into a variable.
	quoted := strings.ContainsAny(e.text[:1], `"'`)
	if l.inTable && !quoted && name == strings.ToLower(name) && slices.Contains(l.keys, flagName(name)) {
		const advice = `move it above that line to set the flag, or write "%[1]s" in quotes to keep it there`
		return lineError(e.line, "%s is inside [%s]: "+advice, name, s.Key)
	}
	if err := l.define(s.Key, name, e.line); err != nil {
		return err
	}
	return s.addScalar(name+"=", e)
}

func (s *Setting) addScalar(prefix string, e entry) error {
	text := e.value()
	switch text[0] {
	case '[', '{':
		return lineError(e.line, "%s holds a nested array or table: use strings, each as the flag takes it", s.Key)
	case '"', '\'':
		var pair struct{ Text string }
		if err := toml.Unmarshal([]byte("text="+text), &pair); err != nil {
			return lineError(e.line, "%v", err)
		}
		text = pair.Text
	default:
		word, _, _ := strings.Cut(text, "#")
		var fits bool
		text, fits = spellBare(strings.TrimSpace(word))
		if !fits {
			return lineError(e.line, "a number in %s is too large: put it in quotes", s.Key)
		}
	}
	s.Values = append(s.Values, prefix+text)
	return nil
}

// spellBare writes a number, a boolean or a date as flags take it. A float keeps its digits, so that
// VERSION = 3.10 does not become 3.1.
func spellBare(word string) (text string, fits bool) {
	text = strings.TrimPrefix(strings.ReplaceAll(word, "_", ""), "+")
	isFloat := !strings.HasPrefix(text, "0x") && strings.ContainsAny(text, ".eE")
	if n, err := strconv.ParseInt(text, 0, 64); !isFloat && !errors.Is(err, strconv.ErrSyntax) {
		return strconv.FormatInt(n, 10), err == nil
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, "eE") {
		return strconv.FormatFloat(f, 'f', -1, 64), true
	}
	return text, true
}
