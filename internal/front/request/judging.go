package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/jail"
)

func cases(value json.RawMessage) ([]jail.Case, error) {
	decoder, list := json.NewDecoder(bytes.NewReader(value)), []jail.Case{}
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return nil, errors.New(`it must be a list, such as [{"stdin": "1 2", "expected": "3"}]`)
	}
	for decoder.More() {
		if len(list) == plan.MaxCases {
			return nil, fmt.Errorf("there are more than %d: divide them among several jobs", plan.MaxCases)
		}
		var raw json.RawMessage
		_ = decoder.Decode(&raw) // the whole has been checked
		c, err := oneCase(raw)
		if err != nil {
			return nil, fmt.Errorf("case %d: %w", len(list)+1, err)
		}
		list = append(list, c)
	}
	return list, nil
}

func oneCase(value json.RawMessage) (c jail.Case, _ error) {
	members, err := objectOf(value, "stdin", "expected", "name", "stdin_base64", "expected_base64")
	if raw := members["name"]; err == nil && raw != nil {
		c.Name, err = scalar(raw)
	}
	if err == nil {
		c.Stdin, err = textOrBase64(members, "stdin")
	}
	if err == nil {
		c.Expected, err = textOrBase64(members, "expected")
	}
	return c, err
}

// textOrBase64 is nil only for a member that is not there.
func textOrBase64(members map[string]json.RawMessage, name string) (content []byte, err error) {
	switch plain, encoded := members[name], members[name+"_base64"]; {
	case plain != nil && encoded != nil:
		return nil, fmt.Errorf("give %s or %[1]s_base64, not both", name)
	case plain != nil:
		var text string
		text, err = scalar(plain)
		content = []byte(text)
	case encoded != nil:
		err = unmarshal(encoded, &content, "a string in base64")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return content, nil
}

// checkAnswers keeps a forgotten answer from passing for an empty one.
func checkAnswers(job *jail.Job) error {
	if i := slices.IndexFunc(job.Cases, func(c jail.Case) bool { return c.Expected == nil }); i >= 0 && job.Checker == nil {
		return fmt.Errorf(`cases: case %d has no expected output: give one, which may be "", or a checker`, i+1)
	}
	return nil
}

func checker(value json.RawMessage) (*jail.Checker, error) {
	var c jail.Checker
	if _, err := objectOf(value, "code", "language"); err != nil {
		return nil, err
	}
	return &c, unmarshal(value, &c, "an object whose code and language are strings")
}

// objectOf is object, with no other members than these.
func objectOf(value json.RawMessage, names ...string) (map[string]json.RawMessage, error) {
	members, err := object(value)
	for name := range members {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the field %.60q is unknown%s; the fields are %s",
				name, options.DidYouMean("", name, names), strings.Join(names, ", "))
		}
	}
	return members, err
}
