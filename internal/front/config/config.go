// Package config reads the files that --config and --env-file name.
package config

import (
	"slices"
	"strconv"
	"strings"

	// The parser alone: it knows each key's line, and the decoder above it does work at start-up.
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gojail/gojail/internal/text/suggest"
)

// Setting is one flag's entry in a config file.
type Setting struct {
	Key    string   // spelled as in the keys given to Load
	Values []string // the text for each use of the flag; none for an empty array or table
	Line   int
}

// Load reads a TOML file whose keys are among keys, and returns its settings in order.
func Load(path string, keys []string) ([]Setting, error) {
	return parseFile(path, func(text string) ([]Setting, error) { return parseTOML(text, keys) })
}

type loader struct {
	parser   unstable.Parser
	keys     []string
	settings []Setting
	defined  map[[2]string]int // the line of each key, and of each name in a key's table
	dotted   map[string]int    // the index in settings of each table that is written as key.name = value
	inTable  bool              // a [header] has been seen, so pairs belong to the last setting

	line, lineAt int // the line of the latest key, and that key's offset
}

func parseTOML(text string, keys []string) ([]Setting, error) {
	l := loader{keys: keys, defined: map[[2]string]int{}, dotted: map[string]int{}, line: 1}
	l.parser.Reset([]byte(text))
	for l.parser.NextExpression() {
		if err := l.expression(l.parser.Expression()); err != nil {
			return nil, err
		}
	}
	if l.parser.Error() != nil {
		return nil, syntaxError(&l.parser, keys)
	}
	return l.settings, nil
}

func (l *loader) expression(node *unstable.Node) error {
	path := l.keyPath(node)
	if node.Kind == unstable.KeyValue && l.inTable {
		return l.addPair(&l.settings[len(l.settings)-1], path, node.Value())
	}
	key, err := l.known(path[0])
	if err != nil {
		return err
	}
	if i, ok := l.dotted[key]; ok && node.Kind == unstable.KeyValue && len(path) > 1 {
		return l.addPair(&l.settings[i], path[1:], node.Value())
	}
	if err := l.define(key, ""); err != nil {
		return err
	}
	l.settings = append(l.settings, Setting{Key: key, Line: l.line})
	setting := &l.settings[len(l.settings)-1]
	switch {
	case node.Kind == unstable.Table && len(path) == 1:
		l.inTable = true
		return nil
	case node.Kind != unstable.KeyValue:
		return lineError(l.line, `%s cannot hold tables: write %[1]s = ["...", "..."], each as the flag takes it`, key)
	case len(path) > 1:
		l.dotted[key] = len(l.settings) - 1
		return l.addPair(setting, path[1:], node.Value())
	}
	return l.addValue(setting, node.Value())
}

// keyPath returns the parts of a dotted key, and moves on to its line.
func (l *loader) keyPath(node *unstable.Node) (path []string) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		l.line += strings.Count(string(l.parser.Data()[l.lineAt:part.Raw.Offset]), "\n")
		l.lineAt = int(part.Raw.Offset)
		path = append(path, string(part.Data))
	}
	return path
}

func flagName(word string) string {
	return strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(word)), "_", "-"), "--")
}

func (l *loader) known(word string) (string, error) {
	key := flagName(word)
	if slices.Contains(l.keys, key) {
		return key, nil
	}
	if near := suggest.Closest(key, l.keys); near != "" {
		return "", lineError(l.line, "unknown key %.60q: did you mean %q?", word, near)
	}
	return "", lineError(l.line, "unknown key %.60q: keys are the long flags of gojail --help, with no [section] above them", word)
}

func (l *loader) define(key, name string) error {
	if first, ok := l.defined[[2]string{key, name}]; ok {
		return lineError(l.line, "%.60s is given twice, first on line %d: keep one", strings.TrimSuffix(key+"."+name, "."), first)
	}
	l.defined[[2]string{key, name}] = l.line
	return nil
}

func (l *loader) addValue(s *Setting, value *unstable.Node) error {
	if value.Kind != unstable.Array && value.Kind != unstable.InlineTable {
		return l.addScalar(s, "", value)
	}
	for items := value.Children(); items.Next(); {
		var err error
		if item := items.Node(); value.Kind == unstable.Array {
			err = l.addScalar(s, "", item)
		} else {
			err = l.addPair(s, l.keyPath(item), item.Value())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addPair adds NAME=value. A dotted name stays one name, as labels such as org.example.team are written.
func (l *loader) addPair(s *Setting, path []string, value *unstable.Node) error {
	name := strings.Join(path, ".")
	if name == "" || strings.Contains(name, "=") {
		return lineError(l.line, "a name in %s is empty or holds =", s.Key)
	}
	// TOML puts everything after a header in its table, which would silently turn a limit into a variable.
	if l.inTable && name == strings.ToLower(name) && slices.Contains(l.keys, flagName(name)) && !l.quotedKey() {
		return lineError(l.line, `%s is inside [%s]: move it above that line to set the flag, or write "%[1]s" in quotes to keep it there`, name, s.Key)
	}
	if err := l.define(s.Key, name); err != nil {
		return err
	}
	return l.addScalar(s, name+"=", value)
}

func (l *loader) quotedKey() bool {
	first := l.parser.Data()[l.lineAt]
	return first == '"' || first == '\''
}

func (l *loader) addScalar(s *Setting, prefix string, value *unstable.Node) error {
	text := string(value.Data)
	switch value.Kind {
	case unstable.Array, unstable.InlineTable:
		return lineError(l.line, "%s holds a nested array or table: use strings, each as the flag takes it", s.Key)
	case unstable.Integer:
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			return lineError(l.line, "a number in %s is too large: put it in quotes", s.Key)
		}
		text = strconv.FormatInt(n, 10)
	case unstable.Float: // Its digits are kept, so that VERSION = 3.10 does not become 3.1.
		text = strings.TrimPrefix(strings.ReplaceAll(text, "_", ""), "+")
		if f, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, "eE") {
			text = strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	s.Values = append(s.Values, prefix+text)
	return nil
}
