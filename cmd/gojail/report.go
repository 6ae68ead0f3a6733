package main

import (
	"fmt"
	"os"
	"time"

	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

// report prints a result, and returns the exit code.
func report(result jail.Result, asJSON bool) int {
	if asJSON {
		if err := resultjson.Write(os.Stdout, &result, &result); err != nil {
			return fail(fmt.Errorf("cannot write the result: %w", err))
		}
	}
	return tellNotes(&result, asJSON)
}

// tellNotes is the part of report that goes to stderr.
func tellNotes(result *jail.Result, asJSON bool) int {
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
