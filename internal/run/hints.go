package run

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// addHints names the walls that the program may have run into. Unlike the status, a hint
// can rest on what the program printed.
func (r *Run) addHints(outcome sandbox.Outcome, err error) {
	result := &r.Result
	for _, name := range result.DeniedSyscalls {
		result.Hint("the filter denied the system call %s; allow it with --allow-syscall %s", name, name)
	}
	var refusals []string
	for _, connection := range result.Connections {
		// A client shows little of what went wrong between it and a proxy that decrypts.
		isTelling := !connection.Allowed || connection.Reason != "" && r.planner.Egress.Inspects(connection.Host, connection.Port)
		if isTelling && len(refusals) < maxNotes && !slices.Contains(refusals, connection.Reason) {
			refusals = append(refusals, connection.Reason)
			result.Hint("%s", connection.Reason)
		}
	}
	if r.streams.isCut(0) || r.streams.isCut(1) {
		limit := r.plan.Job.Limits.MaxOutput
		result.Hint("the output was cut at %s; raise that with --max-output %s",
			units.FormatSize(limit), units.FlagSize(min(4*limit, plan.MaxCapture)))
	}
	r.hintAtLostFigures()
	if result.ExitCode == 0 {
		if len(result.Connections) == 0 && outcome.Unrouted > 0 { // as when a script prints the error and goes on
			r.hintAtProxy(outcome, &clues{})
		}
		return
	}
	c := r.gatherClues()
	if errors.Is(err, fault.ErrNotFound) {
		r.hintAtMissingProgram(c)
	} else if outcome.End == sandbox.Finished {
		r.hintAtWhatIsOutside(c)
	}
	r.hintAtProxy(outcome, c)
	r.hintAtHiddenCauses(outcome, c)
	// A live stderr has said the rest, unless it was gojail that ended the run.
	if r.streams.captured[1] || outcome.End != sandbox.Finished {
		r.hintAtWalls(outcome, c)
	}
}

// hintAtHiddenCauses is for errors whose own words name nothing that the user could change.
func (r *Run) hintAtHiddenCauses(outcome sandbox.Outcome, c *clues) {
	result, job := &r.Result, &r.plan.Job
	if outcome.End != sandbox.OutOfMemory && !c.says("unable to create native thread") && c.says("heap out of memory",
		"javascript out of memory", "err_worker_out_of_memory", "outofmemoryerror", "outofmemoryexception", "out of memory error") {
		result.Hint("out of memory: the program sizes its heap by its %s limit", units.FormatSize(job.Limits.Memory))
		r.hintToRaise("memory", units.FlagSize(2*job.Limits.Memory), job.Limits.Memory != r.planner.Spec.Limits.Memory)
	}
	if r.planner.HasVolume(plan.CopyOnWrite) && c.says("cross-device", "cross device", "exdev", "errno 18]", "error 18)") {
		result.Hint("a directory that comes from a cow volume's source cannot be renamed, only copied: use mv " +
			"(and then git add -A), or shutil.move; after that it can be renamed, as it can in a rw volume")
	}
	spec := &r.planner.Spec
	if r.planner.Isolation.IsLinux && !spec.Seccomp.TraceDenied && spec.Seccomp.Profile == nil &&
		!slices.Contains(spec.Seccomp.Allow, "ptrace") {
		switch {
		case c.says("leaksanitizer") && !c.says("detected memory leaks"):
			result.Hint("the leak check of a sanitizer needs ptrace: add --allow-syscall ptrace, " +
				"or turn it off with -e ASAN_OPTIONS=detect_leaks=0")
		case c.says("ptrace"):
			result.Hint("the filter denies ptrace, which debuggers and tracers need; allow it with --allow-syscall ptrace")
		}
	}
	if c.says("threadsanitizer") && c.says("personality", "unexpected memory mapping") && r.planner.Isolation.IsLinux {
		result.Hint("the sanitizer may have to turn off address randomisation: add --allow-syscall personality")
	}
	if c.says("no usable sandbox", "failed to move to new namespace") {
		result.Hint("a browser cannot build its own sandbox in a jail: give it --no-sandbox, and the jail -m 1g --pids-limit 512")
	}
	if outcome.Status.Signaled() && result.Signal == "SIGSEGV" && spec.Stack.Soft == 0 && c.mentions("setrecursionlimit") {
		result.Hint("deep recursion may have overflowed the 8 MiB stack; raise that with --ulimit stack=256m")
	}
	isKilled := outcome.End == sandbox.Timeout || outcome.End == sandbox.OutOfMemory || outcome.End == sandbox.CPULimit
	if isKilled && len(job.Command) > 0 && strings.HasPrefix(path.Base(job.Command[0]), "python") && !spec.Terminal &&
		r.streams.seen[1].Length == 0 && c.mentions("print") && !slices.Contains(job.Command, "-u") {
		result.Hint("Python loses what it has buffered when it is killed: use python -u, or gojail eval")
	}
	if job.Language == "python" && !r.plan.Box.Pauses &&
		c.says("\n    !pip ", "\n    %pip ", "\n    %matplotlib", "\n    %%", "name 'display' is not defined") {
		result.Hint("!command, magics and display work in a session, and not in a single run")
	}
}

func (r *Run) hintAtWalls(outcome sandbox.Outcome, c *clues) {
	result := &r.Result
	if outcome.HitPidsLimit || result.EnforcedBy.Pids == "fallback" &&
		c.says("resource temporarily unavailable", "can't start new thread", "cannot fork", "unable to create native thread") {
		pids := r.plan.Job.Limits.Pids
		result.Hint("the program reached its limit of %d processes and threads; raise it with --pids-limit %d", pids, 2*pids)
	}
	for _, m := range r.plan.Box.Root.Scratch() {
		if r.box.Files().IsFull(m) || m.Target == rootfs.Home && c.says("no space left on device", "enospc") {
			flag := m.Target
			if m.Kind == rootfs.Overlay {
				flag = rootfs.Home // whose size it takes
			}
			result.Hint("%s holds %s at most; raise that with --tmpfs %s:size=%s",
				m.Target, units.FormatSize(m.Size), flag, units.FlagSize(2*m.Size))
		}
	}
	if r.planner.HasVolume(plan.CopyOnWrite) && c.says("input/output error") {
		result.Hint("before Linux 6.6, a directory of a cow volume's source cannot be removed: copy it to /tmp first")
	}
	if c.says("read-only file system", "read only file system", "erofs", "readonly database", "errno 30]") {
		r.hintAtReadOnly(c)
	}
	r.hintAtNoNetwork(outcome, c)
	if r.planner.Isolation.IsLinux && !r.plan.Box.Trace && !c.says("ptrace") &&
		c.says("operation not permitted", "function not implemented", "enosys") {
		result.Hint("the seccomp filter may have denied a system call: --trace-denied names it")
	}
}

// hintAtReadOnly puts cow first: in a rw volume, a tool such as uv replaces the host's venv with one for the jail.
func (r *Run) hintAtReadOnly(c *clues) {
	volume := "HOST:JAIL"
	for _, m := range r.planner.Volumes() {
		isMeant := strings.Contains(c.said, m.Target) || volume == "HOST:JAIL" && r.planner.InVolume(r.plan.JailPath("."))
		if isMeant && !m.Writable && r.planner.Shared == nil {
			volume = m.Source + ":" + m.Target
		}
	}
	lasting := ""
	if r.planner.Isolation.IsLinux {
		lasting = "; :rw lets the program change the host's files"
	}
	r.Result.Hint("only /tmp is writable: write there, or mount a copy that is discarded with -v %s%s",
		shellquote.Word(volume+":"+plan.CopyOnWrite), lasting)
}

// hintAtLostFigures is for a run whose files go nowhere.
func (r *Run) hintAtLostFigures() {
	spec := &r.planner.Spec
	if r.streams.captured[0] || spec.OutputDir != "" || r.plan.Job.Language != "python" || !strings.Contains(r.plan.Job.Code, "show(") {
		return
	}
	found, _ := r.box.Files().Output(&harvest.Collector{})
	if slices.ContainsFunc(found.Files, func(f harvest.File) bool { return f.Path == "figure-1.png" }) {
		r.Result.Hint("the plots were saved in %s, which ends with the jail; keep them with --output DIR or --json", rootfs.Output)
	}
}
