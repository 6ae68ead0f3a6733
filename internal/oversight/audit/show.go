package audit

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/internal/text/units"
)

// Show prints everything about the one run whose id is, or starts with, idPrefix.
func Show(w io.Writer, path, idPrefix string, asJSON bool) (Report, error) {
	return printRuns(w, path, asJSON, func(r *reader) ([]place, error) { return r.findOne(idPrefix) }, writeDetails)
}

func (r *reader) findOne(idPrefix string) ([]place, error) {
	places, err := r.find(Query{IDPrefix: idPrefix})
	if err != nil {
		return nil, err
	}
	for _, at := range slices.Backward(places) {
		if at.id == idPrefix || len(places) == 1 {
			return []place{at}, nil
		}
	}
	if len(places) == 0 {
		return nil, fmt.Errorf("no run's id starts with %.40q: gojail audit lists them", idPrefix)
	}
	return nil, fmt.Errorf("%d runs have ids that start with %.40q, such as %.40q and %.40q: give more of the id",
		len(places), idPrefix, places[0].id, places[1].id)
}

// page escapes everything that it prints.
type page struct{ w io.Writer }

func (p page) field(name, value string) {
	if value != "" {
		fmt.Fprintf(p.w, "%-12s %s\n", name, printable.Line(value))
	}
}

func (p page) fieldf(name, format string, args ...any) { p.field(name, fmt.Sprintf(format, args...)) }

func (p page) omitted(name string, n int) {
	if n > 0 {
		p.fieldf(name, "and %d more, not recorded", n)
	}
}

// block puts a bar before each line, so that a program's output cannot pass for a field.
func (p page) block(name string, s Stream) {
	if len(s.Head) == 0 && s.Length == 0 {
		return
	}
	size := units.FormatSize(int64(len(s.Head)))
	if s.Length > int64(len(s.Head)) {
		size = "first " + size + " of " + units.FormatSize(s.Length)
	}
	fmt.Fprintf(p.w, "\n%s (%s)\n", name, size)
	for line := range strings.Lines(printable.Text(string(s.Head))) {
		fmt.Fprintf(p.w, "  | %s\n", strings.TrimSuffix(line, "\n"))
	}
}

func writeDetails(w io.Writer, r *run) {
	p := page{w}
	p.field("run", r.id)
	if r.start != nil {
		p.start(r.start)
	} else {
		p.field("started", "no start record: it was rotated away or damaged")
		p.labels(r.end.Labels)
	}
	if r.end != nil {
		p.end(r.end)
	} else {
		p.field("status", unfinished+": no end record, so it is still running or gojail was killed")
	}
	if r.start != nil {
		p.block("code", Stream{Head: []byte(r.start.Code)})
	}
	if r.end != nil {
		p.block("stdin", r.end.Stdin)
		p.block("stdout", r.end.Stdout)
		p.block("stderr", r.end.Stderr)
		p.block("value", Stream{[]byte(r.end.Value), r.end.ValueLength})
	}
}

func (p page) labels(labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.field("label", key+"="+labels[key])
	}
}

func (p page) start(s *storedStart) {
	p.field("started", localTime(s.Time))
	p.field("caller",
		joinPresent(s.Caller.User, fmt.Sprintf("uid %d, pid %d", s.Caller.UID, s.Caller.PID), s.Caller.Frontend))
	p.field("job", joinPresent(string(s.ID), s.Stage))
	p.field("command", shellquote.Join(s.Command))
	p.field("language", s.Language)
	p.field("session", s.Session)
	p.field("after step", s.AfterRun)
	p.field("workdir", s.Workdir)
	p.field("also", s.extras(false))
	p.field("ports", strings.Join(s.Ports, " "))
	p.labels(s.Labels)
	p.field("limits", s.Limits.describe())
	p.field("isolation", s.Isolation)
	p.field("image", s.Image)
	p.field("rootfs", s.RootFS)
	for _, m := range s.Mounts {
		p.fieldf("mount", "%s at %s (%s)", m.Host, m.Jail, m.Mode)
	}
	p.field("variables", shellquote.Join(s.EnvNames))
	p.field("input files", shellquote.Join(s.FileNames))
	p.field("allow hosts", strings.Join(s.AllowHosts, " "))
	p.field("allow URLs", shellquote.Join(s.AllowURLs))
	p.field("secrets", strings.Join(s.Secrets, " "))
}

// extras says what a job asked for beyond its program.
func (s *Start) extras(withFiles bool) string {
	when := func(isSo bool, text string) string {
		if !isSo {
			return ""
		}
		return text
	}
	return joinPresent(when(s.Background, "in the background"), when(s.Fork != "", "fork of "+s.Fork),
		when(withFiles && len(s.FileNames) > 0, "write "+shellquote.Join(s.FileNames)),
		when(len(s.Fetch) > 0, "fetch "+shellquote.Join(s.Fetch)), when(s.Diff, "diff"))
}

func (l Limits) describe() string {
	limit := func(name string, set bool, value string) string {
		if !set {
			return ""
		}
		return name + " " + value
	}
	return joinPresent(
		limit("memory", l.MemoryBytes > 0, units.FormatSize(l.MemoryBytes)),
		limit("pids", l.Pids > 0, strconv.Itoa(l.Pids)),
		limit("cpus", l.CPUs > 0, fmt.Sprint(l.CPUs)),
		limit("CPU time", l.CPUTimeMS > 0, milliseconds(float64(l.CPUTimeMS))),
		limit("timeout", l.TimeoutMS > 0, milliseconds(float64(l.TimeoutMS))),
		limit("output", l.MaxOutputBytes > 0, units.FormatSize(l.MaxOutputBytes)))
}

func (p page) outcome(e *storedEnd) {
	if e.Status == BetweenSteps {
		p.field("status", BetweenSteps+": not a run, but what the session's jail did while no step was running")
		p.field("message", e.Message)
		return
	}
	p.field("status", joinPresent(e.Status, "exit code "+strconv.Itoa(e.ExitCode), e.Signal))
	p.field("message", e.Message)
	p.fieldf("usage", "set-up %s, wall %s, CPU %s, peak memory %s", milliseconds(e.Usage.SetupMS),
		milliseconds(e.Usage.WallMS), milliseconds(e.Usage.CPUMS), units.FormatSize(e.Usage.PeakMemoryBytes))
	if by := e.EnforcedBy; by != (EnforcedBy{}) {
		p.fieldf("enforced by", "memory %s, pids %s, cpu %s", by.Memory, by.Pids, by.CPU)
	}
}

func (p page) end(e *storedEnd) {
	p.field("ended", localTime(e.Time))
	p.outcome(e)
	for _, d := range e.Decisions {
		action := strings.TrimSpace(d.Action + " " + address(d.Host, d.Port))
		p.field("policy", joinPresent(action+" "+verdict(d.Allow), strings.TrimSpace(d.Method+" "+d.Path), strings.Join(d.Reasons, "; ")))
	}
	p.omitted("policy", e.DecisionsOmitted)
	for _, c := range e.Connections {
		p.field("connection", joinPresent(address(c.Host, c.Port)+" "+verdict(c.Allowed), strings.TrimSpace(c.Method+" "+c.Path), c.Reason))
	}
	p.omitted("connection", e.ConnectionsOmitted)
	for _, s := range e.SecretsSent {
		p.field("secret sent", s.Name+" to "+address(s.Host, s.Port))
	}
	for _, f := range e.Files {
		p.fieldf("output file", "%s (%s)", f.Path, units.FormatSize(f.Size))
	}
	p.omitted("output file", e.FilesOmitted)
	for _, c := range e.Changes {
		p.field("change", c.Kind+" "+c.Path)
	}
	p.omitted("change", e.ChangesOmitted)
	p.field("denied calls", strings.Join(e.DeniedSyscalls, " "))
	p.omitted("denied calls", e.DeniedSyscallsOmitted)
}

func address(host string, port int) string {
	if host == "" {
		return ""
	}
	return host + " port " + strconv.Itoa(port)
}

func verdict(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "denied"
}

func joinPresent(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}
