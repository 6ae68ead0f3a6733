package jail

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/policy"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A record is one run as its overseer sees it.
type record struct {
	*overseer
	runID string
	plan  *plan
	begun bool
	lapse error // in writing the default log

	traffic  *traffic
	after    string // for a record between a session's steps, the step before
	recorded int    // how many of the Result's connections are in such records
}

func (o *overseer) newRecord(runID string, plan *plan) *record {
	return &record{overseer: o, runID: runID, plan: plan, lapse: o.unlogged, traffic: &traffic{}}
}

// admit asks the policy whether the run may start.
func (r *record) admit(ctx context.Context) error {
	if ctx.Err() != nil || r.engine == nil {
		return ctx.Err()
	}
	return r.ask(ctx, "run", "", 0)
}

func (r *record) ask(ctx context.Context, action, host string, port int) error {
	job, limits := &r.plan.job, r.limits()
	input := policy.Input{
		Action: action, User: policy.User{UID: r.caller.UID, Name: r.caller.User}, Labels: job.Labels,
		Command: job.Command, Code: job.Code, Language: job.Language,
		Limits:     policy.Limits{MemoryBytes: limits.MemoryBytes, Pids: limits.Pids, CPUs: limits.CPUs, CPUTimeMS: limits.CPUTimeMS, TimeoutMS: limits.TimeoutMS},
		AllowHosts: r.planner.spec.Network.AllowHosts, Host: host, Port: port,
	}
	for _, m := range r.planner.mounts {
		if m.Private {
			input.Volumes = append(input.Volumes, policy.Volume{Host: m.Source, Jail: m.Target, Mode: string(modeOf(m))})
		}
	}
	decision, err := r.decide(ctx, input)
	r.traffic.decided(audit.Decision{
		Action: action, Host: host, Port: port, Allow: decision.Allow, Reasons: decision.Reasons,
	})
	if err == nil && !decision.Allow {
		return &DeniedError{Reasons: decision.Reasons}
	}
	return err
}

// decide gives a failure as the reason of its refusal, too.
func (r *record) decide(ctx context.Context, input policy.Input) (decision policy.Decision, err error) {
	input.History, err = r.traffic.history(r.history)
	if err != nil {
		return policy.Decision{Reasons: []string{err.Error()}}, r.logError("read the policy's history", err)
	}
	decision, err = r.engine.Decide(ctx, input)
	if err != nil {
		return policy.Decision{Reasons: []string{err.Error()}}, &SetupError{Step: "get the policy's decision", Err: err}
	}
	return decision, nil
}

func (r *record) limits() audit.Limits {
	l := r.plan.job.Limits
	// Rounded up, since 0 would read as no limit.
	wholeMS := func(d time.Duration) int64 { return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond) }
	return audit.Limits{MemoryBytes: l.Memory, Pids: l.Pids, CPUs: l.CPUs, CPUTimeMS: wholeMS(l.CPUTime), TimeoutMS: wholeMS(l.Timeout), MaxOutputBytes: l.MaxOutput}
}

// begin writes the start record, once. The program must not run if it fails.
func (r *record) begin() error {
	if r.begun || r.log == nil {
		return nil
	}
	r.begun = true
	job, spec := &r.plan.job, &r.planner.spec
	start := audit.Start{
		RunID: r.runID, Command: job.Command, Code: job.Code, Language: job.Language, Session: job.Session,
		Caller: r.caller, Labels: job.Labels, Limits: r.limits(), FileNames: slices.Sorted(maps.Keys(job.Files)),
		AllowHosts: spec.Network.AllowHosts, Isolation: spec.Isolation, Image: spec.Image,
	}
	if image := r.planner.image; image == nil {
		start.RootFS = r.planner.tree
	} else if !strings.Contains(start.Image, "@") { // a tag may move
		start.Image += "@" + image.Digest
	}
	for _, m := range r.plan.walls.Root.Mounts {
		if m.Private {
			start.Mounts = append(start.Mounts, audit.Mount{Host: m.Source, Jail: m.Target, Mode: string(modeOf(m))})
		}
	}
	for _, pair := range job.Env {
		name, _, _ := strings.Cut(pair, "=")
		start.EnvNames = append(start.EnvNames, name)
	}
	if r.after != "" { // nothing was asked for: the rest describes the jail
		start.AfterRun, start.Command, start.Code, start.Language, start.FileNames = r.after, nil, "", "", nil
	}
	return r.written(r.log.Start(&start))
}

func (r *record) written(err error) error {
	if err == nil || r.optional {
		r.lapse = cmp.Or(r.lapse, err)
		return nil
	}
	return r.logError("write the audit log", err)
}

// end records how the run turned out.
func (r *record) end(result *Result, streams [3]stdio.Transcript) error {
	if r.log == nil && r.engine == nil && r.lapse == nil {
		return nil
	}
	err := r.traffic.moveTo(r.endRecord(result, streams), r.write)
	if r.lapse != nil {
		result.warn("this run is not audited: %v; choose a log with --audit FILE, or --audit off", r.lapse)
	}
	if err != nil && result.Status == StatusDenied { // whose own error is the one returned
		result.warn("this denial is not recorded: %v", err)
	}
	if err != nil {
		return fmt.Errorf("its end is not recorded: %w", err)
	}
	return nil
}

// write writes the end record, and the start record too if the run did not get that far.
func (r *record) write(end *audit.End) error {
	err := r.begin()
	if err == nil && r.log != nil {
		err = r.written(r.log.End(end))
	}
	if r.history != nil {
		r.history.Ended(end, err == nil)
	}
	return err
}

func (r *record) endRecord(result *Result, streams [3]stdio.Transcript) *audit.End {
	end := &audit.End{
		RunID: r.runID, Status: string(result.Status), ExitCode: result.ExitCode, Signal: result.Signal, Message: result.Message,
		Usage: audit.Usage(result.Usage), EnforcedBy: audit.EnforcedBy(result.EnforcedBy),
		Stdin: audit.Stream(streams[0]), Stdout: audit.Stream(streams[1]), Stderr: audit.Stream(streams[2]),
		Value: result.Value, DeniedSyscalls: result.DeniedSyscalls, Labels: r.plan.job.Labels,
	}
	for _, file := range result.Files {
		end.Files = append(end.Files, audit.File{Path: file.Path, Size: file.Size})
	}
	for _, change := range result.Changes {
		end.Changes = append(end.Changes, audit.Change(change))
	}
	for _, connection := range result.Connections[r.recorded:] {
		end.Connections = append(end.Connections, audit.Connection(connection))
	}
	return end
}
