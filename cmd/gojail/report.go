package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

// report prints a result, and returns the exit code.
func report(result jail.Result, asJSON bool) int {
	if result.Verdict != "" && result.Verdict != jail.VerdictAccepted {
		result.ExitCode = cmp.Or(result.ExitCode, 1)
	}
	var err error
	if asJSON {
		err = resultjson.Write(os.Stdout, &result, &result)
	} else if result.Verdict != "" {
		_, err = fmt.Print(verdictText(&result))
	}
	if err != nil {
		return fail(fmt.Errorf("cannot write the result: %w", err))
	}
	return tellNotes(&result, asJSON)
}

// verdictText has a line for each case that ran, and then the verdict.
func verdictText(result *jail.Result) string {
	var text strings.Builder
	for _, c := range result.Cases {
		if c.Verdict != jail.VerdictSkipped {
			line := fmt.Sprintf("%-12s %-13s %6.0f ms  %s", c.Name, c.Verdict, c.Usage.WallMS, c.Message)
			text.WriteString(printable.Line(strings.TrimSpace(line)) + "\n")
		}
	}
	if text.WriteString(string(result.Verdict)); result.Cases != nil {
		fmt.Fprintf(&text, ": %d of %d cases passed", *result.Passed, len(result.Cases))
	}
	return text.String() + "\n"
}

// noteCache explains a long wait to a person.
func noteCache(what string) {
	if isTerminal(2) {
		tell("gojail: compiling " + what + " first, which is done only once\n")
	}
}

// tellNotes is the part of report that goes to stderr.
func tellNotes(result *jail.Result, asJSON bool) int {
	isCaptured := result.Status == jail.StatusCompileError || result.Verdict != "" && result.Verdict != jail.VerdictAccepted
	if isCaptured && !asJSON && result.Stderr != "" {
		fmt.Fprintln(os.Stderr, printable.Text(strings.TrimSuffix(result.Stderr, "\n")))
	}
	var text string
	// A signal that no limit caused is the program's own affair.
	if result.Message != "" && result.Status != jail.StatusSignaled && (!asJSON || result.Status == jail.StatusError) {
		text += "gojail: " + result.Message + "\n"
	}
	if !asJSON {
		for _, hint := range result.Hints {
			text += "gojail: hint: " + hint + "\n"
		}
	}
	for _, warning := range result.Warnings {
		text += "gojail: warning: " + warning + "\n"
	}
	if text != "" {
		tell(text)
	}
	return result.ExitCode
}

// refuse reports bad usage of a command that runs a program.
func refuse(err error, asJSON bool) int {
	if !asJSON {
		return fail(err)
	}
	return report(jail.ResultOf(err), true)
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "gojail:", printable.Text(err.Error()))
	return exitFailure
}

// printText returns the exit code of a command whose whole job is to print text.
func printText(text string) int {
	if _, err := fmt.Print(text); err != nil {
		return fail(err)
	}
	return 0
}

// tell writes to stderr, unless its reader has stalled.
func tell(text string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprint(os.Stderr, text)
	}()
	select {
	case <-written:
	case <-time.After(300 * time.Millisecond):
	}
}
