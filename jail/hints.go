package jail

import (
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// addHints names the walls that the program may have run into. Unlike the status, a hint
// can rest on what the program printed.
func (r *run) addHints(outcome sandbox.Outcome, err error) {
	result := &r.result
	for _, name := range result.DeniedSyscalls {
		result.hint("the filter denied the system call %s; allow it with --allow-syscall %s", name, name)
	}
	var refusals []string
	for _, connection := range result.Connections {
		if !connection.Allowed && len(refusals) < maxNotes && !slices.Contains(refusals, connection.Reason) {
			refusals = append(refusals, connection.Reason)
			result.hint("%s", connection.Reason)
		}
	}
	if result.StdoutTruncated && r.spec.Stdout == nil || result.StderrTruncated && r.spec.Stderr == nil {
		limit := r.job.Limits.MaxOutput
		result.hint("the output was cut at %s; raise that with --max-output %s", units.FormatSize(limit), units.FlagSize(min(4*limit, maxCapture)))
	}
	if result.ExitCode == 0 {
		return
	}
	if errors.Is(err, ErrNotFound) {
		r.hintAtMissingProgram()
	} else if r.shared == nil { // a pool's jobs are not to learn what the host has
		r.hintAtHostPaths()
	}
	// A live stderr has said it all, unless it was gojail that ended the run.
	if r.spec.Stderr == nil || outcome.End != sandbox.Finished {
		r.hintAtWalls(outcome)
	}
}

func (r *run) hintAtWalls(outcome sandbox.Outcome) {
	result, complaint := &r.result, r.streams.complaint()
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return bytes.Contains(complaint, []byte(phrase)) })
	}
	if outcome.HitPidsLimit || result.EnforcedBy.Pids == "fallback" && says("Resource temporarily unavailable", "can't start new thread", "Cannot fork") {
		pids := r.job.Limits.Pids
		result.hint("the program reached its limit of %d processes and threads; raise it with --pids-limit %d", pids, 2*pids)
	}
	r.cell.scratch(func(m rootfs.Mount, fd int) {
		var fs unix.Statfs_t
		if unix.Fstatfs(fd, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0 || m.Target == rootfs.Home && says("No space left on device")) {
			flag := m.Target
			if m.Kind == rootfs.Overlay {
				flag = rootfs.Home // whose size it takes
			}
			result.hint("%s holds %s at most; raise that with --tmpfs %s:size=%s", m.Target, units.FormatSize(m.Size), flag, units.FlagSize(2*m.Size))
		}
	})
	if r.hasVolume(CopyOnWrite) && says("Input/output error") {
		result.hint("before Linux 6.6, a directory of a cow volume's source cannot be removed: copy it to /tmp first")
	}
	canWiden := r.spec.Isolation != isolationGVisor
	if says("Read-only file system", "read-only file system") {
		mode := ReadWrite
		if !canWiden {
			mode = CopyOnWrite
		}
		result.hint("only /tmp is writable: write there, or mount a directory with -v HOST:JAIL:%s", mode)
	}
	if canWiden && r.egress == nil && says("Network is unreachable", "name resolution", "Could not resolve host", "EAI_AGAIN", "ENETUNREACH", "UnknownHostException") {
		result.hint("the jail has no network: open a host with --allow-host NAME")
	}
	if canWiden && !r.walls.Trace && says("Operation not permitted", "Function not implemented") {
		result.hint("the seccomp filter may have denied a system call: --trace-denied names it")
	}
	if says("JavaScript heap out of memory", "java.lang.OutOfMemoryError") {
		result.hint("the heap is sized by the memory limit; raise it with --memory %s", units.FlagSize(2*r.job.Limits.Memory))
	}
}

func (r *run) hintAtMissingProgram() {
	name := r.program.Args[0]
	inJail := func(candidate string) bool { return r.walls.Root.Has(r.jailPath(candidate)) }
	switch {
	case slices.ContainsFunc(r.program.Paths, inJail):
		r.result.hint("%s is there, but is not executable, or the interpreter or loader that it names is not in the jail", name)
	case strings.Contains(name, " ") && len(r.program.Args) == 1:
		r.result.hint("the command is a single word with spaces in it; for a shell to split it, use: sh -c %.200s", shellquote.Word(name))
	case strings.Contains(name, "=") && !strings.Contains(name, "/"):
		r.result.hint("set a variable with -e NAME=VALUE, before the --")
	case r.shared == nil && strings.Contains(name, "/"):
		r.hintAtHostPath(name)
	}
}

// hintAtHostPaths looks for paths that the user wrote and the program complained about.
func (r *run) hintAtHostPaths() {
	const maxWords, maxHints = 1000, 3
	var complaint []byte
	for line := range bytes.Lines(r.streams.complaint()) {
		if missing := bytes.ToLower(line); slices.ContainsFunc([]string{"no such", "not found", "cannot find", "not exist", "cannot open", "can't open", "can't cd", "enoent"},
			func(phrase string) bool { return bytes.Contains(missing, []byte(phrase)) }) {
			complaint = append(complaint, line...)
		}
	}
	var words []string
	for _, text := range append(slices.Clone(r.job.Command), r.job.Code) {
		words = append(words, text)
		for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(" \t\n\"'`()[]{}<>,;=|&", c) }) {
			if len(words) < maxWords && strings.ContainsAny(word, "./") {
				words = append(words, word)
			}
		}
	}
	before := len(r.result.Hints)
	for i, word := range words {
		if i > 0 && word != "" && len(word) < unix.PathMax && len(r.result.Hints) < before+maxHints &&
			!slices.Contains(words[:i], word) && bytes.Contains(complaint, []byte(strings.TrimPrefix(word, "./"))) {
			r.hintAtHostPath(word)
		}
	}
}

func (r *run) hintAtHostPath(name string) {
	inJail := r.jailPath(name)
	host, err := filepath.Abs(name)
	if err != nil || r.walls.Root.Has(inJail) || hasFile(r.program.Files, inJail) || r.inVolume(inJail) {
		return
	}
	if info, err := os.Stat(host); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		r.result.hint("%s is on the host but not in the jail; add -v %s", name, shellquote.Word(host+":"+inJail))
	}
}

func (p *planner) jailPath(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(p.spec.Dir, name)
}
