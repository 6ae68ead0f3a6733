package jail

import (
	"context"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A supervisor holds what the runs of one Spec share.
type supervisor struct {
	*planner
	backend  sandbox.Backend
	overseer *overseer
	output   outputDir
}

func newSupervisor(ctx context.Context, spec Spec, frontend string) (_ *supervisor, err error) {
	s := &supervisor{}
	if s.planner, err = newPlanner(spec); err != nil {
		return nil, err
	}
	if s.backend, err = s.newBackend(); err == nil {
		s.overseer, err = newOverseer(ctx, s.planner, frontend)
	}
	if err == nil && spec.OutputDir != "" {
		s.output, err = openOutputDir(spec.OutputDir, s.overseer.logPath, spec.Policy)
	}
	if err != nil {
		if s.close(); ctx.Err() != nil {
			err = canceled(ctx)
		}
		return nil, err
	}
	return s, nil
}

// newSharedSupervisor is for a Spec that will run many jobs.
func newSharedSupervisor(ctx context.Context, spec Spec, frontend string) (*supervisor, error) {
	s, err := newSupervisor(ctx, spec, frontend)
	if err != nil {
		return nil, err
	}
	if err := s.share(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *supervisor) close() {
	if s.overseer != nil {
		s.overseer.close()
	}
	if s.output.root != nil {
		_ = s.output.root.Close()
	}
	s.planner.close()
}

// A cell is a jail and the supervisor's ends of its streams.
type cell struct {
	sandbox.Jail
	pipes   *stdio.Pipes
	walls   *sandbox.Plan
	sources []source // if it is an interpreter's: the planner's, just before it was built
}

// A builder is a sandbox.Backend's Prepare.
type builder func(context.Context, *sandbox.Plan, sandbox.Streams) (sandbox.Jail, error)

func (s *supervisor) newCell(ctx context.Context, walls *sandbox.Plan, build builder, withChannel bool) (*cell, error) {
	options := stdio.Options{Merged: s.merged(), Channel: withChannel, UID: -1}
	if owner := namespaces.HostUser(); owner.Foreign {
		options.UID, options.GID = owner.UID, owner.GID
	}
	pipes, streams, err := stdio.NewPipes(options)
	if err != nil {
		return nil, err
	}
	defer pipes.Release()
	jail, err := build(ctx, walls, streams)
	if err != nil {
		pipes.Close()
		return nil, err
	}
	return &cell{Jail: jail, pipes: pipes, walls: walls}, nil
}

func (c *cell) close() {
	if c == nil {
		return
	}
	c.pipes.Close()
	// Both may be nil, or closed already.
	_, _, _ = c.Handles().Listener.Close(), c.Handles().ProcNet.Close(), c.Handles().Terminal.Close()
	c.Close()
}
