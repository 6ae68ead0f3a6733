package jail

import "github.com/gojail/gojail/internal/plan/snippet"

// ExtractCode returns the program in a model's reply, which is Markdown or plain code, and
// its language, ready for a Spec or a Job. If language is "", the reply's fences decide.
// docs/eval.md has the rule for several blocks.
func ExtractCode(reply, language string) (code, foundLanguage string, err error) {
	code, found, err := snippet.Set{}.Extract(reply, language, snippet.All)
	if err != nil {
		return "", "", &SpecError{err}
	}
	return code, found.Name, nil
}
