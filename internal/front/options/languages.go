package options

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/front/config"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/jail"
)

// defineLanguage takes one field of a config file's language. What one lacks shows when the Spec is checked.
func (o *Jail) defineLanguage(s *config.Setting) {
	at := slices.IndexFunc(o.languages, func(l jail.Language) bool { return l.Name == s.Language })
	if at < 0 {
		at, o.languages = len(o.languages), append(o.languages, jail.Language{Name: s.Language})
	}
	switch language := &o.languages[at]; s.Field {
	case "file":
		language.File = strings.TrimSpace(strings.Join(s.Values, " "))
	case "compile":
		language.Compile = commandOf(s.Values)
	case "run":
		language.Run = commandOf(s.Values)
	}
}

// commandOf takes one string as a shell would.
func commandOf(values []string) []string {
	switch {
	case len(values) != 1:
		return values
	case strings.ContainsAny(values[0], "|&;<>()$`\\\"'*?[#~\n") || strings.Contains(strings.Split(strings.TrimSpace(values[0]), " ")[0], "="):
		return []string{"/bin/sh", "-c", values[0]}
	}
	return strings.Fields(values[0])
}

// LanguagesOf returns those that a Spec knows.
func LanguagesOf(spec *jail.Spec) (snippet.Set, error) {
	var defined []snippet.Definition
	for _, language := range spec.Languages {
		defined = append(defined, snippet.Definition(language))
	}
	return snippet.Define(defined)
}

// LanguageOf returns what a source file's extension says, or "".
func LanguageOf(file string, languages snippet.Set) string {
	language, err := languages.Lookup(strings.TrimPrefix(filepath.Ext(file), "."))
	if err != nil {
		return ""
	}
	return language.Name
}
