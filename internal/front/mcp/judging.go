package mcp

import (
	"fmt"
	"maps"
	"strings"

	"github.com/gojail/gojail/jail"
)

// judgingInput is what run_code takes to give a verdict.
type judgingInput struct {
	Cases []struct {
		Stdin    string `json:"stdin"`
		Expected string `json:"expected"`
	} `json:"cases"`
	Compare       string        `json:"compare"`
	Checker       *jail.Checker `json:"checker"`
	StopOnFailure bool          `json:"stop_on_failure"`
	Tests         string        `json:"tests"`
}

func (in *judgingInput) addTo(job *jail.Job) {
	job.Compare, job.Checker, job.StopOnFailure, job.Tests = in.Compare, in.Checker, in.StopOnFailure, in.Tests
	if in.Cases != nil {
		job.Cases = []jail.Case{}
	}
	for _, c := range in.Cases {
		job.Cases = append(job.Cases, jail.Case{Stdin: []byte(c.Stdin), Expected: []byte(c.Expected)})
	}
}

func withJudging(properties object) object {
	maps.Copy(properties, object{
		"cases": object{
			"type": "array", "description": "Run the program once for each, and judge its output. Not in a session.",
			"items": schema(object{"stdin": text("Its input."), "expected": text("The right output.")}, "expected"),
		},
		"compare":         text("For cases: tokens (the default), exact, or as in float:1e-6."),
		"stop_on_failure": object{"type": "boolean", "description": "Skip the cases after one that fails."},
		"checker": schema(object{
			"code":     text("Judges a case in place of compare. It gets the paths of input, output and expected, and exits with 0 or 1."),
			"language": text("By default python."),
		}, "code"),
		"tests": text("Python with assertions about the Python code, whose top-level names it can use. Not in a session."),
	})
	return properties
}

// A caseReport is a case that has not been accepted.
type caseReport struct {
	Case    int          `json:"case" jsonschema:"its number, from 1"`
	Verdict jail.Verdict `json:"verdict"`
	Message string       `json:"message,omitempty"`
}

func failedCases(result *jail.Result) (failed []caseReport) {
	for i, c := range result.Cases {
		if c.Verdict != jail.VerdictAccepted && c.Verdict != jail.VerdictSkipped {
			message, _ := excerpt(c.Message, maxSentence)
			failed = append(failed, caseReport{i + 1, c.Verdict, message})
		}
	}
	return failed
}

func (r *report) verdictLines() string {
	var text strings.Builder
	if r.Cases > 0 {
		text.WriteString(lineOf("verdict: %s, %d of %d cases passed", r.Verdict, *r.Passed, r.Cases))
	} else if r.Verdict != "" {
		text.WriteString(lineOf("verdict: %s", r.Verdict))
	}
	for _, c := range r.FailedCases {
		text.WriteString(lineOf("%s", strings.TrimSuffix(fmt.Sprintf("case %d: %s: %s", c.Case, c.Verdict, c.Message), ": ")))
	}
	return text.String()
}
