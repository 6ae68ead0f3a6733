package run

import (
	"context"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/publish"
	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/internal/toolcache"
)

// A Supervisor holds what the runs of one Spec share.
type Supervisor struct {
	Planner  *plan.Planner
	Overseer *oversight.Overseer
	output   outputDir
}

// NewSupervisor checks a Spec and opens what it names. frontend is for the audit log.
func NewSupervisor(ctx context.Context, spec plan.Spec, frontend string) (_ *Supervisor, err error) {
	s := &Supervisor{}
	if s.Planner, err = plan.New(spec); err != nil {
		return nil, err
	}
	s.Overseer, err = oversight.New(ctx, s.Planner, frontend)
	if err == nil && spec.OutputDir != "" {
		s.output, err = openOutputDir(spec.OutputDir, s.Overseer.LogPath, spec.Policy, string(skeleton.Own()), string(toolcache.Own()))
	}
	if err == nil {
		return s, nil
	}
	s.Close()
	if ctx.Err() != nil {
		return nil, fault.Canceled(ctx)
	}
	return nil, err
}

// RunCold runs a job in a box that is built for it.
func (s *Supervisor) RunCold(ctx context.Context, job plan.Job, started Started) (Result, error) {
	begun := time.Now()
	planned, err := s.Planner.Plan(job)
	if err != nil {
		return Refuse(err)
	}
	r := s.NewRun(planned, begun)
	if err := r.Start(ctx, job.Reader(), r.NewBox); err != nil {
		return Refuse(err)
	}
	defer r.CloseBox()
	started.Tell(r)
	return r.Finish(ctx)
}

// Started is told when a job's program runs, and by then a fork has been made. It may be nil.
type Started func(*Run)

// Tell calls it.
func (started Started) Tell(r *Run) {
	if started != nil {
		started(r)
	}
}

// Publish takes the host's ports for one box. It returns nil if there are none.
func (s *Supervisor) Publish() (ports *publish.Ports, _ error) {
	for _, port := range s.Planner.Spec.Ports {
		if ports == nil {
			ports = &publish.Ports{}
		}
		if err := ports.Listen(port.HostIP, port.Host, port.Jail); err != nil {
			ports.Close()
			return nil, fault.InSpec(err)
		}
	}
	return ports, nil
}

// Close is for when no run is left.
func (s *Supervisor) Close() {
	if s.Overseer != nil {
		s.Overseer.Close()
	}
	if s.output.root != nil {
		_ = s.output.root.Close()
	}
	s.Planner.Close()
}
