package judge

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/run"
)

// The verdicts, which package jail documents.
const (
	Accepted     = "accepted"
	WrongAnswer  = "wrong_answer"
	RuntimeError = "runtime_error"
	TimeLimit    = "time_limit"
	MemoryLimit  = "memory_limit"
	OutputLimit  = "output_limit"
	CompileError = "compile_error"
	Inconclusive = "inconclusive"
	Skipped      = "skipped"
)

func succeeded(r *run.Result) bool { return r.Status == run.StatusExited && r.ExitCode == 0 }

// failureOf returns the verdict on a run that did not succeed, and otherwise "". The program's
// own words choose only between two failures.
func failureOf(r *run.Result) string {
	switch {
	case succeeded(r):
		return ""
	case r.Starved || r.IsHostsFault:
		return Inconclusive
	case r.Status == run.StatusTimeout || r.Status == run.StatusCPULimit:
		return TimeLimit
	case r.Status == run.StatusOutOfMemory:
		return MemoryLimit
	case r.Status != run.StatusExited && r.Status != run.StatusSignaled:
		return Inconclusive
	case saysOutOfMemory(r.Stderr.Text):
		return MemoryLimit
	}
	return RuntimeError
}

// saysOutOfMemory is for a runtime that keeps its heap within the limit, or is refused a huge block.
func saysOutOfMemory(stderr string) bool {
	const searched = 16 << 10
	end := stderr[max(len(stderr)-searched, 0):]
	return slices.ContainsFunc([]string{"MemoryError", "std::bad_alloc", "heap out of memory", "runtime: out of memory", "memory allocation of "},
		func(words string) bool { return strings.Contains(end, words) })
}

// couldNotExecute is true of a compiled program that the kernel has refused.
func couldNotExecute(r *run.Result, err error) bool {
	return r.RanProduct && (errors.Is(err, fault.ErrNotExecutable) || errors.Is(err, fault.ErrNotFound))
}

// endOf says how a run ended, with who for its program.
func endOf(r *run.Result, who string) string {
	return cmp.Or(strings.Replace(r.Message, "the program", who, 1), who+" exited with code "+strconv.Itoa(r.ExitCode))
}

// lastWords returns the last line of stderr, to go at the end of a message.
func lastWords(r *run.Result) string {
	const longest = 300
	text := strings.TrimSpace(r.Stderr.Text)
	if text = text[strings.LastIndexByte(text, '\n')+1:]; text == "" {
		return ""
	}
	return ": " + text[:min(len(text), longest)]
}

func union(a, b []string) []string {
	for _, text := range b {
		if !slices.Contains(a, text) {
			a = append(slices.Clip(a), text)
		}
	}
	return a
}
