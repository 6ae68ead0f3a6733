package jail

import (
	"errors"
	"io"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox/harvest"
)

// The public types are declared here, where go doc shows their fields. The packages that do the
// work cannot import this one, and have their own.

func (s *Spec) internal() plan.Spec {
	own := Job{
		Command: s.Command, Code: s.Code, Language: s.Language, Env: s.Env, Files: s.Files, Labels: s.Labels,
		Limits: s.Limits, Fetch: s.Fetch, Diff: s.Diff, Reply: s.Reply, Block: s.Block,
		Cases: s.Cases, Compare: s.Compare, Checker: s.Checker, StopOnFailure: s.StopOnFailure, Tests: s.Tests,
	}
	return plan.Spec{
		Job: own.internal(), Python: s.Python, Preload: s.Preload, Dir: s.Dir, User: s.User,
		Tools: s.Tools, Preset: s.Preset, Stack: plan.Ulimit(s.Stack),
		Languages: each(s.Languages, func(l Language) snippet.Definition { return snippet.Definition(l) }),
		Stdin:     s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, Terminal: s.Terminal,
		Volumes: each(s.Volumes,
			func(v Volume) plan.Volume { return plan.Volume{Host: v.Host, Jail: v.Jail, Mode: string(v.Mode)} }),
		Tmpfs:     each(s.Tmpfs, func(t Tmpfs) plan.Tmpfs { return plan.Tmpfs(t) }),
		Ports:     each(s.Ports, func(p Port) plan.Port { return plan.Port(p) }),
		OutputDir: s.OutputDir, LeaveFiles: s.LeaveFiles, Network: s.Network.internal(), Seccomp: plan.Seccomp(s.Seccomp),
		RootFS: s.RootFS, Image: s.Image, Isolation: s.Isolation, Kernel: s.Kernel, Accel: s.Accel,
		Audit: s.Audit, Policy: s.Policy,
		CgroupParent: s.CgroupParent, RequireCgroups: s.RequireCgroups, Executable: s.Executable,
	}
}

func (n *Network) internal() plan.Network {
	return plan.Network{
		AllowHosts: n.AllowHosts, AddHosts: n.AddHosts, UpstreamProxy: n.UpstreamProxy, AllowECH: n.AllowECH,
		AllowURLs: n.AllowURLs, Secrets: each(n.Secrets, func(s Secret) egress.Secret { return egress.Secret(s) }),
	}
}

func (j *Job) internal() plan.Job {
	judging := plan.Judging{Compare: j.Compare, Checker: (*plan.Checker)(j.Checker), StopOnFailure: j.StopOnFailure, Tests: j.Tests}
	if j.Cases != nil { // an empty list is refused, and must not pass for none
		judging.Cases = append([]plan.Case{}, each(j.Cases, func(c Case) plan.Case { return plan.Case(c) })...)
	}
	return plan.Job{
		ID: j.ID, Reply: j.Reply, Block: j.Block, Judging: judging,
		Command: j.Command, Code: j.Code, Language: j.Language, Stdin: j.Stdin, Env: j.Env, Files: j.Files,
		Labels: j.Labels, Limits: plan.Limits(j.Limits), Session: j.Session, Fork: j.Fork, Background: j.Background,
		Workdir: j.Dir, Executables: j.Executables, Fetch: j.Fetch, Diff: j.Diff, Live: [2]io.Writer{j.Stdout, j.Stderr},
	}
}

func public(result run.Result, err error) (Result, error) {
	return publicResult(result), publicError(err)
}

func publicResult(r run.Result) Result {
	unlessText := func(stream string) []byte {
		if utf8.ValidString(stream) {
			return nil
		}
		return []byte(stream)
	}
	result := Result{
		Starved: r.Starved, Verdict: Verdict(r.Verdict), Name: r.Name, Cases: each(r.Cases, publicCase),
		RunID: r.RunID, Status: Status(r.Status), ExitCode: r.ExitCode, Signal: r.Signal,
		Message: r.Message, Hints: r.Hints, Warnings: r.Warnings,
		Stdout: r.Stdout.Text, StdoutBase64: unlessText(r.Stdout.Text), StdoutTruncated: r.Stdout.Truncated,
		Stderr: r.Stderr.Text, StderrBase64: unlessText(r.Stderr.Text), StderrTruncated: r.Stderr.Truncated,
		Value: r.Value, SessionLost: r.SessionLost, Usage: Usage(r.Usage), EnforcedBy: EnforcedBy(r.EnforcedBy),
		Files:          each(r.Files, func(f harvest.File) File { return File{f.Path, f.Size, f.Content} }),
		Changes:        each(r.Changes, func(c harvest.Change) Change { return Change(c) }),
		Connections:    each(r.Connections, func(c audit.Connection) Connection { return Connection(c) }),
		NewChanges:     each(r.NewChanges, func(c harvest.Change) Change { return Change(c) }),
		DeniedSyscalls: r.DeniedSyscalls, Patches: r.Patches, Ports: r.Ports, left: r.Left,
	}
	if r.Verdict != "" {
		result.Passed = new(r.Passed)
	}
	if r.Compile != nil {
		result.Compile = new(publicResult(*r.Compile))
	}
	return result
}

func publicCase(r run.Result) Result {
	result := publicResult(r)
	result.Passed = nil
	return result
}

func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

// publicError lets errors.As find this package's types. An error that is one itself stays one.
func publicError(err error) error {
	switch e := err.(type) { //nolint:errorlint // the wrapped ones follow
	case *fault.SpecError:
		return (*SpecError)(e)
	case *fault.SetupError:
		return (*SetupError)(e)
	}
	if e, ok := errors.AsType[*fault.SpecError](err); ok {
		err = sameAs{err, (*SpecError)(e)}
	}
	if e, ok := errors.AsType[*fault.SetupError](err); ok {
		err = sameAs{err, (*SetupError)(e)}
	}
	if e, ok := errors.AsType[*fault.DeniedError](err); ok {
		err = sameAs{err, (*DeniedError)(e)}
	}
	return err
}

// sameAs is an error that wraps a second form of itself.
type sameAs struct {
	error
	other error
}

func (e sameAs) Unwrap() []error { return []error{e.other, e.error} }
