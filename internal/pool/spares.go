package pool

import (
	"context"
	"errors"
	"sync"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
)

// spares are a fixed number of boxes, each ready, on its way or in use.
type spares struct {
	pool         *Pool
	build        run.BoxSource
	fill, double sync.Once
	ready        chan spare
}

type spare struct {
	box     sandbox.Box
	err     error
	sources plan.Sources // for a failure too, which may lie in them
}

func (s spare) close() {
	if s.box != nil {
		s.box.Close()
	}
}

var errSourcesChanging = errors.New("the host keeps replacing a volume")

// spareCount is more than can be in use, so that the next is ready when a job ends, although
// building and removing a box both wait for the kernel.
func (p *Pool) spareCount() int { return p.Options.Jobs + 3 }

// mostSpares is for jobs with tests, which take two at a time.
func (p *Pool) mostSpares() int { return p.spareCount() + p.Options.Jobs }

// sparesOfEachPlan builds no box before a job has asked for one of its kind.
func (p *Pool) sparesOfEachPlan(build func(context.Context, *sandbox.Plan) (sandbox.Box, error)) map[*sandbox.Plan]*spares {
	all := map[*sandbox.Plan]*spares{}
	for _, box := range [...]*sandbox.Plan{p.planner.Shared, p.planner.Resizable} {
		if box != nil {
			source := func(ctx context.Context) (sandbox.Box, error) { return build(ctx, box) }
			all[box] = &spares{pool: p, build: source, ready: make(chan spare, p.mostSpares())}
		}
	}
	return all
}

func (s *spares) begin() { s.fill.Do(func() { s.add(s.pool.spareCount()) }) }

func (s *spares) growForPairs() {
	s.double.Do(func() { s.add(s.pool.mostSpares() - s.pool.spareCount()) })
}

func (s *spares) add(count int) {
	for range count {
		s.replace(func() {})
	}
}

// take returns the next box or the failure to build it. If taken, the caller must call replace.
func (s *spares) take(ctx context.Context) (_ sandbox.Box, taken bool, _ error) {
	s.begin()
	// The last attempt gets one that was built after the first, unless other jobs come between.
	for range cap(s.ready) + 1 {
		select {
		case next := <-s.ready:
			if s.pool.planner.AreCurrent(next.sources) {
				return next.box, true, next.err
			}
			s.replace(next.close)
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	return nil, false, errSourcesChanging
}

// replace takes a used box down and builds another, in the background: after a job rather
// than beside it, so that it does not compete with the job for a processor.
func (s *spares) replace(closeUsed func()) {
	p := s.pool
	p.busy.Go(func() {
		closeUsed()
		if p.life.Err() != nil {
			return
		}
		next := spare{sources: p.planner.Sources()}
		next.box, next.err = s.build(p.life)
		if next.err == nil {
			next.err = next.box.Ready(p.life)
		}
		if next.err != nil {
			next.close()
			next.box = nil
		}
		s.ready <- next
	})
}

func (s *spares) discard() {
	for s != nil && len(s.ready) > 0 {
		(<-s.ready).close()
	}
}
