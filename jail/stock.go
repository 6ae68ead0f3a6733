package jail

import (
	"context"
	"errors"
	"sync"
)

// A stock is a fixed number of jails, each ready, on its way or in use.
type stock struct {
	pool  *Pool
	build builder
	fill  sync.Once
	ready chan spare
}

type spare struct {
	cell    *cell
	err     error
	sources []source // for a failure too, which may lie in them
}

var errSourcesChanging = errors.New("the host keeps replacing a volume")

// spares is one more than can be in use, so that the next is ready when a job ends.
func (p *Pool) spares() int { return p.options.Jobs + 1 }

func (p *Pool) newStock(build builder) *stock {
	return &stock{pool: p, build: build, ready: make(chan spare, p.spares())}
}

// take returns the next jail or the failure to build it. If taken, the caller must call replace.
func (s *stock) take(ctx context.Context) (_ *cell, taken bool, _ error) {
	s.fill.Do(func() {
		for range cap(s.ready) {
			s.replace(nil)
		}
	})
	// The last attempt gets one that was built after the first, unless other jobs come between.
	for range cap(s.ready) + 1 {
		select {
		case next := <-s.ready:
			if !s.pool.supervisor.sources.changedSince(next.sources) {
				return next.cell, true, next.err
			}
			s.replace(next.cell)
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	return nil, false, errSourcesChanging
}

// replace takes a used jail down and builds another, in the background: after a job rather
// than beside it, so that it does not compete with the job for a processor.
func (s *stock) replace(used *cell) {
	p := s.pool
	p.busy.Go(func() {
		if used.close(); p.life.Err() != nil {
			return
		}
		sources := p.supervisor.sources.identify()
		c, err := p.supervisor.newCell(p.life, p.supervisor.shared, s.build, false)
		if err == nil {
			if err = c.Ready(p.life); err != nil {
				c.close()
				c = nil
			}
		}
		s.ready <- spare{c, err, sources}
	})
}

func (s *stock) discard() {
	for len(s.ready) > 0 {
		(<-s.ready).cell.close()
	}
}
