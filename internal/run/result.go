package run

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/text/printable"
)

// A Result is the account of a run, from which package jail makes its own.
type Result struct {
	RunID, Status, Signal, Message string
	ExitCode                       int
	Hints, Warnings                []string
	Stdout, Stderr                 Output
	Value                          string
	SessionLost                    bool
	Usage                          audit.Usage
	EnforcedBy                     audit.EnforcedBy
	Files                          []harvest.File
	Left                           *harvest.Left // where their content is, if not in them
	Changes, NewChanges            []harvest.Change
	Patches                        map[string]string
	Ports                          map[int]int
	Connections                    []audit.Connection
	Recorded                       int // how many of them, at the start, are in earlier records
	DeniedSyscalls                 []string

	Starved      bool
	IsHostsFault bool // it ran out of memory, and the program had not

	RanProduct bool // or tried to: its program was a compiler's work

	// These are a compiler's.
	Products   []sandbox.File
	IsTooLarge bool // for Products to have them all

	// Package judge sets these.
	Name, Verdict string
	Passed        int
	Cases         []Result
	Compile       *Result
}

// An Output is a stream that has ended. It has text only if it was captured.
type Output struct {
	Text      string
	Truncated bool
}

// NewID names a run.
func NewID() string {
	const leadingDigit = 1 << 63 // keeps the length fixed
	id := strconv.FormatUint(rand.Uint64()|leadingDigit, 16) + strconv.FormatUint(rand.Uint64()|leadingDigit, 16)
	return id[1:11] + id[17:27]
}

func newResult() Result {
	return Result{RunID: NewID(), EnforcedBy: audit.EnforcedBy{Memory: "none", Pids: "none", CPU: "none"}}
}

// Warn adds a warning.
func (r *Result) Warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, printable.Line(fmt.Sprintf(format, args...)))
}

// IsStanding is true of a warning about the host, which each later Result would have too.
func IsStanding(warning string) bool {
	return slices.ContainsFunc([]string{"without cgroups (", "this run is not audited: ", "the volume "},
		func(start string) bool { return strings.HasPrefix(warning, start) })
}

// Hint adds a hint.
func (r *Result) Hint(format string, args ...any) {
	r.Hints = append(r.Hints, printable.Line(fmt.Sprintf(format, args...)))
}

// An endedError carries the Result of the run that it ended.
type endedError struct {
	error
	result Result
}

func (e *endedError) Unwrap() error { return e.error }

// WithResult returns an error, unless that is nil, which carries this Result.
func WithResult(err error, result *Result) error {
	ended, hasOne := err.(*endedError) //nolint:errorlint // only one that would hide the new Result
	switch {
	case hasOne:
		return &endedError{ended.error, *result}
	case err != nil && (result.Verdict != "" || result.Compile != nil):
		return &endedError{err, *result}
	}
	return err
}

// ResultOf returns the Result that goes with an error.
func ResultOf(err error) Result {
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.result
	}
	result := newResult()
	result.Fail(err)
	return result
}

// Refuse is what a job comes to that did not get as far as a Run.
func Refuse(err error) (Result, error) { return ResultOf(err), err }

func (r *Result) endRecord(streams [3]stdio.Transcript) *audit.End {
	end := &audit.End{
		Status: r.Status, ExitCode: r.ExitCode, Signal: r.Signal, Message: r.Message,
		Usage: r.Usage, EnforcedBy: r.EnforcedBy,
		Stdin: audit.Stream(streams[0]), Stdout: audit.Stream(streams[1]), Stderr: audit.Stream(streams[2]),
		Value: r.Value, DeniedSyscalls: r.DeniedSyscalls, Connections: r.Connections[r.Recorded:],
	}
	for _, file := range r.Files {
		end.Files = append(end.Files, audit.File{Path: file.Path, Size: file.Size})
	}
	for _, change := range r.Changes {
		end.Changes = append(end.Changes, audit.Change(change))
	}
	return end
}
