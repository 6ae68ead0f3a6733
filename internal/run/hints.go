package run

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// addHints names the walls that the program may have run into. Unlike the status, a hint
// can rest on what the program printed.
func (r *Run) addHints(outcome sandbox.Outcome, err error) {
	result, spec := &r.Result, &r.planner.Spec
	for _, name := range result.DeniedSyscalls {
		result.Hint("the filter denied the system call %s; allow it with --allow-syscall %s", name, name)
	}
	var refusals []string
	for _, connection := range result.Connections {
		if !connection.Allowed && len(refusals) < maxNotes && !slices.Contains(refusals, connection.Reason) {
			refusals = append(refusals, connection.Reason)
			result.Hint("%s", connection.Reason)
		}
	}
	if result.Stdout.Truncated && spec.Stdout == nil || result.Stderr.Truncated && spec.Stderr == nil {
		limit := r.plan.Job.Limits.MaxOutput
		result.Hint("the output was cut at %s; raise that with --max-output %s",
			units.FormatSize(limit), units.FlagSize(min(4*limit, plan.MaxCapture)))
	}
	if result.ExitCode == 0 {
		return
	}
	if errors.Is(err, fault.ErrNotFound) {
		r.hintAtMissingProgram()
	} else if r.planner.Shared == nil { // a pool's jobs are not to learn what the host has
		r.hintAtHostPaths()
	}
	// A live stderr has said it all, unless it was gojail that ended the run.
	if spec.Stderr == nil || outcome.End != sandbox.Finished {
		r.hintAtWalls(outcome)
	}
}

func (r *Run) hintAtWalls(outcome sandbox.Outcome) {
	result, complaint := &r.Result, r.streams.complaint()
	says := func(phrases ...string) bool { return containsAny(complaint, phrases...) }
	if outcome.HitPidsLimit || result.EnforcedBy.Pids == "fallback" &&
		says("Resource temporarily unavailable", "can't start new thread", "Cannot fork") {
		pids := r.plan.Job.Limits.Pids
		result.Hint("the program reached its limit of %d processes and threads; raise it with --pids-limit %d", pids, 2*pids)
	}
	for _, m := range r.plan.Box.Root.Scratch() {
		if r.box.Files().IsFull(m) || m.Target == rootfs.Home && says("No space left on device") {
			flag := m.Target
			if m.Kind == rootfs.Overlay {
				flag = rootfs.Home // whose size it takes
			}
			result.Hint("%s holds %s at most; raise that with --tmpfs %s:size=%s",
				m.Target, units.FormatSize(m.Size), flag, units.FlagSize(2*m.Size))
		}
	}
	if r.planner.HasVolume(plan.CopyOnWrite) && says("Input/output error") {
		result.Hint("before Linux 6.6, a directory of a cow volume's source cannot be removed: copy it to /tmp first")
	}
	canWiden := r.planner.Isolation.Native
	if says("Read-only file system", "read-only file system") {
		mode := plan.ReadWrite
		if !canWiden {
			mode = plan.CopyOnWrite
		}
		result.Hint("only /tmp is writable: write there, or mount a directory with -v HOST:JAIL:%s", mode)
	}
	if canWiden && r.planner.Egress == nil && says("Network is unreachable", "name resolution", "Could not resolve host",
		"EAI_AGAIN", "ENETUNREACH", "UnknownHostException") {
		result.Hint("the jail has no network: open a host with --allow-host NAME")
	}
	if canWiden && !r.plan.Box.Trace && says("Operation not permitted", "Function not implemented") {
		result.Hint("the seccomp filter may have denied a system call: --trace-denied names it")
	}
	if says("JavaScript heap out of memory", "java.lang.OutOfMemoryError") {
		result.Hint("the heap is sized by the memory limit; raise it with --memory %s",
			units.FlagSize(2*r.plan.Job.Limits.Memory))
	}
}

func containsAny(text []byte, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return bytes.Contains(text, []byte(phrase)) })
}

func (r *Run) hintAtMissingProgram() {
	name := r.plan.Program.Args[0]
	inJail := func(candidate string) bool { return r.plan.Box.Root.Has(r.planner.JailPath(candidate)) }
	switch {
	case slices.ContainsFunc(r.plan.Program.Paths, inJail):
		r.Result.Hint("%s is there, but is not executable, or the interpreter or loader that it names is not in the jail",
			name)
	case strings.Contains(name, " ") && len(r.plan.Program.Args) == 1:
		r.Result.Hint("the command is a single word with spaces in it; for a shell to split it, use: sh -c %.200s",
			shellquote.Word(name))
	case strings.Contains(name, "=") && !strings.Contains(name, "/"):
		r.Result.Hint("set a variable with -e NAME=VALUE, before the --")
	case r.planner.Shared == nil && strings.Contains(name, "/"):
		r.hintAtHostPath(name)
	}
}

// hintAtHostPaths looks for paths that the user wrote and the program complained about.
func (r *Run) hintAtHostPaths() {
	const maxWords, maxHints = 1000, 3
	var complaint []byte
	for line := range bytes.Lines(r.streams.complaint()) {
		if containsAny(bytes.ToLower(line),
			"no such", "not found", "cannot find", "not exist", "cannot open", "can't open", "can't cd", "enoent") {
			complaint = append(complaint, line...)
		}
	}
	var words []string
	isSeparator := func(c rune) bool { return strings.ContainsRune(" \t\n\"'`()[]{}<>,;=|&", c) }
	for _, text := range append(slices.Clone(r.plan.Job.Command), r.plan.Job.Code) {
		words = append(words, text)
		for word := range strings.FieldsFuncSeq(text, isSeparator) {
			if len(words) < maxWords && strings.ContainsAny(word, "./") {
				words = append(words, word)
			}
		}
	}
	before := len(r.Result.Hints)
	for i, word := range words {
		if i > 0 && word != "" && len(word) < unix.PathMax && len(r.Result.Hints) < before+maxHints &&
			!slices.Contains(words[:i], word) && bytes.Contains(complaint, []byte(strings.TrimPrefix(word, "./"))) {
			r.hintAtHostPath(word)
		}
	}
}

func (r *Run) hintAtHostPath(name string) {
	inJail := r.planner.JailPath(name)
	host, err := filepath.Abs(name)
	isThere := r.plan.Box.Root.Has(inJail) || plan.HasFile(r.plan.Program.Files, inJail) || r.planner.InVolume(inJail)
	if err != nil || isThere {
		return
	}
	if info, err := os.Stat(host); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		r.Result.Hint("%s is on the host but not in the jail; add -v %s", name, shellquote.Word(host+":"+inJail))
	}
}
