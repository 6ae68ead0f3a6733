package mcp

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/rootfs"
)

// What a run may add to a model's context, in bytes. docs/mcp.md lists these.
const (
	maxStdout   = 16 << 10
	maxStderr   = 8 << 10
	maxValue    = 8 << 10
	maxFileText = 8 << 10 // for all files together
	maxList     = 4 << 10
	maxSentence = 1 << 10
	maxPage     = 32 << 10 // of a file or a diff
)

// A report is a jail.Result cut down to what a model can read.
type report struct {
	RunID           string            `json:"run_id" jsonschema:"the run's id in the audit log"`
	Status          jail.Status       `json:"status" jsonschema:"exited, signaled, timeout, cpu_limit, out_of_memory, compile_error, denied, canceled or error; or running, in the background"`
	ExitCode        int               `json:"exit_code"`
	Verdict         jail.Verdict      `json:"verdict,omitempty" jsonschema:"for cases or tests: accepted, wrong_answer, runtime_error, time_limit, memory_limit, output_limit, compile_error or inconclusive"`
	Passed          *int              `json:"passed,omitempty"`
	Cases           int               `json:"case_count,omitempty"`
	FailedCases     []caseReport      `json:"failed_cases,omitempty"`
	Starved         bool              `json:"starved,omitempty" jsonschema:"the timeout was the busy host's doing"`
	BackgroundID    int               `json:"background_id,omitempty"`
	Signal          string            `json:"signal,omitempty"`
	Message         string            `json:"message,omitempty" jsonschema:"what ended the run"`
	Hints           []string          `json:"hints,omitempty" jsonschema:"what stopped the program, and what would change that"`
	Warnings        []string          `json:"warnings,omitempty" jsonschema:"what could not be enforced or returned"`
	Stdout          string            `json:"stdout"`
	Stderr          string            `json:"stderr"`
	StdoutTruncated bool              `json:"stdout_truncated"`
	StderrTruncated bool              `json:"stderr_truncated"`
	Value           string            `json:"value,omitempty" jsonschema:"the repr of a session step's final expression"`
	SessionLost     bool              `json:"session_lost,omitempty" jsonschema:"Python's variables are gone; a warning says if the files are too"`
	Usage           jail.Usage        `json:"usage"`
	Files           []file            `json:"files,omitempty" jsonschema:"what the program left in /tmp/out"`
	Changes         []jail.Change     `json:"changes,omitempty" jsonschema:"this call's writes to a copy of the user's files"`
	Connections     []jail.Connection `json:"connections,omitempty"`
	Ports           map[string]int    `json:"ports,omitempty" jsonschema:"the user's port for each of the jail's"`

	isStep bool
}

type file struct {
	Path  string `json:"path" jsonschema:"relative to /tmp/out"`
	Size  int64  `json:"size"`
	Text  string `json:"text,omitempty" jsonschema:"the content, if it is short text"`
	Image int    `json:"image,omitempty" jsonschema:"which of the result's images this is, from 1"`
	Note  string `json:"note,omitempty" jsonschema:"why the content is not shown"`
}

func newReport(result outcome) (r report, images []mcp.Content) {
	r = report{
		RunID: result.RunID, Status: result.Status, ExitCode: result.ExitCode, Signal: result.Signal,
		SessionLost: result.SessionLost, Usage: result.Usage, BackgroundID: result.backgroundID, isStep: result.isStep,
		Verdict: result.Verdict, Passed: result.Passed, Cases: len(result.Cases), Starved: result.Starved,
	}
	if result.isStep {
		result.Changes = foldCaches(result.NewChanges)
	}
	if result.backgroundID != 0 && len(result.Ports) > 0 { // nothing else listens for long
		r.Ports = map[string]int{}
		for inside, host := range result.Ports {
			r.Ports[strconv.Itoa(inside)] = host
		}
	}
	r.Message, _ = excerpt(result.Message, maxSentence)
	r.Value, _ = excerpt(result.Value, maxValue)
	r.Stdout, r.StdoutTruncated = excerpt(result.Stdout, maxStdout)
	r.Stderr, r.StderrTruncated = excerpt(result.Stderr, maxStderr)
	r.StdoutTruncated = r.StdoutTruncated || result.StdoutTruncated
	r.StderrTruncated = r.StderrTruncated || result.StderrTruncated

	warnings := firstFew(&r, "warnings", result.Warnings, func(warning string) string { return warning })
	r.Warnings = slices.Concat(warnings, r.Warnings)
	r.Hints = firstFew(&r, "hints", result.Hints, func(hint string) string { return hint })
	r.FailedCases = firstFew(&r, "failed cases", failedCases(&result.Result), func(c caseReport) string { return c.Message })
	r.Changes = firstFew(&r, "changes", result.Changes, func(c jail.Change) string { return c.Path })
	r.Connections = firstFew(&r, "connections", result.Connections,
		func(c jail.Connection) string { return c.Host + c.Path + c.Reason })
	r.Files = firstFew(&r, "files", result.files, func(f file) string { return f.Path + f.Note })
	return r, result.images
}

// firstFew returns the items that fit in maxList, and warns of the rest.
func firstFew[T any](r *report, kind string, items []T, text func(T) string) []T {
	const overhead = 64 // an item's other fields
	room := maxList
	for i, item := range items {
		room -= overhead + len(printable.Line(text(item)))
		if room < 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%d more %s are not listed", len(items)-i, kind))
			return items[:i:i]
		}
	}
	return items
}

// String puts gojail's own account first, one line to a fact, so that nothing that the
// program wrote can pass for it.
func (r report) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(lineOf(format, args...)) }
	if r.Status == statusRunning {
		line("status: running, background_id %d", r.BackgroundID)
	} else {
		line("status: %s, exit code %d", r.Status, r.ExitCode)
	}
	text.WriteString(r.verdictLines() + r.notes())
	for _, port := range slices.Sorted(maps.Keys(r.Ports)) {
		line("the user reaches port %s at their port %d", port, r.Ports[port])
	}
	for _, change := range r.Changes {
		if r.isStep {
			line("change: %s %s", change.Kind, change.Path)
		} else {
			line("discarded change: %s %s", change.Kind, change.Path)
		}
	}
	for _, f := range r.Files {
		line("file: %s", f.summary())
	}
	account := text.Len()
	section := func(heading, body string) {
		if body != "" {
			line("--- %s ---", heading)
			text.WriteString(printable.Text(strings.TrimSuffix(withNewlines(body), "\n")) + "\n")
		}
	}
	section("stdout", r.Stdout)
	section("stderr", r.Stderr)
	section("value", r.Value)
	for _, f := range r.Files {
		section(path.Join(rootfs.Output, f.Path), f.Text)
	}
	if text.Len() == account && r.ExitCode == 0 && len(r.Files) == 0 {
		if r.BackgroundID != 0 {
			line("nothing new was printed")
		} else {
			line("nothing was printed")
		}
	}
	return text.String()
}

func lineOf(format string, args ...any) string {
	return printable.Line(fmt.Sprintf(format, args...)) + "\n"
}

func (r report) notes() (lines string) {
	if r.Message != "" {
		lines = lineOf("%s", r.Message)
	}
	for _, hint := range r.Hints {
		lines += lineOf("hint: %s", hint)
	}
	for _, warning := range r.Warnings {
		lines += lineOf("warning: %s", warning)
	}
	return lines
}

func (f file) summary() string {
	details := units.FormatSize(f.Size)
	if f.Image > 0 {
		details += fmt.Sprintf(", image %d", f.Image)
	} else if f.Note != "" {
		details += ", " + f.Note
	}
	return path.Join(rootfs.Output, f.Path) + " (" + details + ")"
}
