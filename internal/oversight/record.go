package oversight

import (
	"cmp"
	"context"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/oversight/policy"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/rootfs"
)

// A Record is one run as its Overseer sees it.
type Record struct {
	Lapse error // in writing the default log

	overseer *Overseer
	runID    string
	plan     *plan.Plan
	begun    bool
	traffic  *Traffic
	after    string // for a record between a session's steps, the step before
}

// NewRecord writes nothing yet.
func (o *Overseer) NewRecord(runID string, plan *plan.Plan) *Record {
	return &Record{Lapse: o.unlogged, overseer: o, runID: runID, plan: plan, traffic: &Traffic{}}
}

// Between returns a record for what a session's jail has done since this step.
func (r *Record) Between(runID string) *Record {
	between := r.overseer.NewRecord(runID, r.plan)
	between.after, between.traffic = r.runID, r.traffic
	return between
}

// Admit asks the policy whether the run may start.
func (r *Record) Admit(ctx context.Context) error {
	if ctx.Err() != nil || r.overseer.engine == nil {
		return ctx.Err()
	}
	return r.ask(ctx, "run", egress.Attempt{})
}

func (r *Record) ask(ctx context.Context, action string, about egress.Attempt) error {
	job, limits, caller, network := &r.plan.Job, r.limits(), r.overseer.caller, &r.overseer.planner.Spec.Network
	input := policy.Input{
		Action: action, User: policy.User{UID: caller.UID, Name: caller.User}, Labels: job.Labels,
		Command: job.Command, Code: job.Code, Language: job.Language, Stage: string(job.Stage),
		Limits: policy.Limits{
			MemoryBytes: limits.MemoryBytes, Pids: limits.Pids, CPUs: limits.CPUs,
			CPUTimeMS: limits.CPUTimeMS, TimeoutMS: limits.TimeoutMS,
		},
		AllowHosts: network.AllowHosts, AllowURLs: network.AllowURLs,
		Host: about.Host, Port: about.Port, Method: about.Method, Path: about.Path,
		Workdir: r.plan.Program.Dir, Session: job.Session, Fork: job.Fork, Background: job.Background, Diff: job.Diff,
		Fetch: r.fetched(),
	}
	for _, name := range slices.Sorted(maps.Keys(job.Files)) {
		if !path.IsAbs(name) {
			name = path.Join(rootfs.Home, name)
		}
		input.Files = append(input.Files, path.Clean(name))
	}
	for _, secret := range network.Secrets {
		input.Secrets = append(input.Secrets, policy.Secret{Name: secret.Name, Hosts: secret.Hosts})
	}
	for _, published := range r.overseer.planner.Spec.Ports {
		input.Ports = append(input.Ports, policy.Port(published))
	}
	for _, m := range r.overseer.planner.Volumes() {
		input.Volumes = append(input.Volumes, policy.Volume{Host: m.Source, Jail: m.Target, Mode: plan.ModeOf(m)})
	}
	decision, err := r.decide(ctx, input)
	r.traffic.decided(audit.Decision{
		Action: action, Host: about.Host, Port: about.Port, Allow: decision.Allow, Reasons: decision.Reasons,
		Method: about.Short().Method, Path: about.Short().Path,
	})
	if err == nil && !decision.Allow {
		return &fault.DeniedError{Reasons: decision.Reasons}
	}
	return err
}

func (r *Record) fetched() (paths []string) {
	for _, name := range r.plan.Job.Fetch {
		paths = append(paths, r.plan.JailPath(name))
	}
	return paths
}

// decide gives a failure as the reason of its refusal, too.
func (r *Record) decide(ctx context.Context, input policy.Input) (decision policy.Decision, err error) {
	input.History, err = r.traffic.history(r.overseer.history)
	if err != nil {
		return policy.Decision{Reasons: []string{err.Error()}}, r.overseer.logError("read the policy's history", err)
	}
	decision, err = r.overseer.engine.Decide(ctx, input)
	if err != nil {
		failure := &fault.SetupError{Step: "get the policy's decision", Err: err}
		return policy.Decision{Reasons: []string{err.Error()}}, failure
	}
	return decision, nil
}

func (r *Record) limits() audit.Limits {
	l := r.plan.Job.Limits
	// Rounded up, since 0 would read as no limit.
	wholeMS := func(d time.Duration) int64 { return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond) }
	return audit.Limits{
		MemoryBytes: l.Memory, Pids: l.Pids, CPUs: l.CPUs,
		CPUTimeMS: wholeMS(l.CPUTime), TimeoutMS: wholeMS(l.Timeout), MaxOutputBytes: l.MaxOutput,
	}
}

// Begin writes the start record, once. The program must not run if it fails.
func (r *Record) Begin() error {
	if r.begun || r.overseer.log == nil {
		return nil
	}
	r.begun = true
	job, spec := &r.plan.Job, &r.overseer.planner.Spec
	start := audit.Start{
		RunID: r.runID, Command: job.Command, Code: job.Code, Language: job.Language, Session: job.Session,
		ID: audit.EncodeID(job.ID), Stage: string(job.Stage),
		Caller: r.overseer.caller, Labels: job.Labels, Limits: r.limits(),
		FileNames:  slices.Sorted(maps.Keys(job.Files)),
		AllowHosts: spec.Network.AllowHosts, AllowURLs: spec.Network.AllowURLs, Isolation: spec.Isolation, Image: spec.Image,
	}
	for _, secret := range spec.Network.Secrets {
		start.Secrets = append(start.Secrets, secret.Name+"="+strings.Join(secret.Hosts, ","))
	}
	if image := r.overseer.planner.Image; image == nil {
		start.RootFS = r.overseer.planner.Tree
	} else if !strings.Contains(start.Image, "@") { // a tag may move
		start.Image += "@" + image.Digest
	}
	for _, m := range r.plan.Box.Root.Mounts {
		if m.Private {
			start.Mounts = append(start.Mounts, audit.Mount{Host: m.Source, Jail: m.Target, Mode: plan.ModeOf(m)})
		}
	}
	for _, pair := range job.Env {
		name, _, _ := strings.Cut(pair, "=")
		start.EnvNames = append(start.EnvNames, name)
	}
	for _, port := range spec.Ports {
		start.Ports = append(start.Ports, net.JoinHostPort(port.HostIP, strconv.Itoa(port.Host))+":"+strconv.Itoa(port.Jail))
	}
	if r.after != "" { // nothing was asked for: the rest describes the jail
		start.AfterRun, start.Command, start.Code, start.Language, start.FileNames = r.after, nil, "", "", nil
	} else {
		start.Fork, start.Background, start.Fetch, start.Diff = job.Fork, job.Background, r.fetched(), job.Diff
		if job.Workdir != "" {
			start.Workdir = r.plan.Program.Dir
		}
	}
	return r.written(r.overseer.log.Start(&start))
}

func (r *Record) written(err error) error {
	if err == nil || r.overseer.optional {
		r.Lapse = cmp.Or(r.Lapse, err)
		return nil
	}
	return r.overseer.logError("write the audit log", err)
}

// IsKept reports whether End has anything to do.
func (r *Record) IsKept() bool { return r.overseer.log != nil || r.overseer.engine != nil }

// End completes and writes the end record, and the start record too if the run did not get that far.
func (r *Record) End(end *audit.End) error {
	o, t := r.overseer, r.traffic
	t.mutex.Lock()
	defer t.mutex.Unlock()
	end.RunID, end.Labels = r.runID, r.plan.Job.Labels
	end.Decisions, t.decisions = t.decisions, nil
	end.DeniedConnections, end.SecretsSent = t.refusals(), secretsSent(end.Connections)
	t.recorded += end.DeniedConnections
	err := r.Begin()
	if err == nil && o.log != nil {
		err = r.written(o.log.End(end))
	}
	if o.history != nil {
		o.history.Ended(end, err == nil)
	}
	return err
}
