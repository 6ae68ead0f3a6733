//go:build !lean

package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gojail/gojail/internal/text/printable"
)

const (
	maxReasons = 16
	maxText    = 512 // characters of a reason or a message
)

func parseDecision(reply []byte) (Decision, error) {
	// Maps, since a struct's field would also match a rule called Allow.
	var document map[string]any
	if err := json.Unmarshal(reply, &document); err != nil || document == nil {
		return Decision{}, errors.New("the reply is not OPA's JSON: give the URL of an OPA server")
	}
	result, defined := document["result"]
	rules, isPackage := result.(map[string]any)
	if !defined {
		return Decision{Reasons: []string{"the policy is undefined: it must be in `package gojail`"}}, nil
	}
	if !isPackage {
		const reason = "the policy's URL names a rule: it must name the package, as " + packagePath + " does"
		return Decision{Reasons: []string{reason}}, nil
	}
	decision := Decision{Reasons: parseReasons(rules["reasons"])}
	switch allow := rules["allow"].(type) {
	case bool:
		decision.Allow = allow
	case nil:
		decision.Reasons = append(decision.Reasons, "the policy leaves `allow` undefined")
	default:
		decision.Reasons = append(decision.Reasons, "the policy's `allow` is not a boolean")
	}
	return decision, nil
}

func parseReasons(value any) []string {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	var reasons []string
	for _, reason := range list[:min(len(list), maxReasons)] {
		text, isText := reason.(string)
		if !isText {
			encoded, _ := json.Marshal(reason) // it came from JSON
			text = string(encoded)
		}
		reasons = append(reasons, oneLine(text))
	}
	return reasons
}

// parseFailure quotes what OPA says of a request that it could not serve.
func parseFailure(status int, reply []byte) error {
	var failure struct {
		Message string
		Errors  []struct {
			Code, Message string
			Location      struct{ Row int }
		}
	}
	if json.Unmarshal(reply, &failure) != nil || failure.Message == "" {
		return fmt.Errorf("the server answered %d", status)
	}
	if len(failure.Errors) == 0 {
		return fmt.Errorf("OPA answered %d: %s", status, oneLine(failure.Message))
	}
	var messages []string
	for _, e := range failure.Errors[:min(len(failure.Errors), maxReasons)] {
		messages = append(messages, oneLine(fmt.Sprintf("line %d: %s: %s", e.Location.Row, e.Code, e.Message)))
	}
	return errors.New(strings.Join(messages, "; "))
}

// oneLine makes text fit for a terminal: a policy may quote the code that it judged.
func oneLine(text string) string {
	if runes := []rune(text); len(runes) > maxText {
		text = string(runes[:maxText]) + "..."
	}
	return printable.Line(text)
}
