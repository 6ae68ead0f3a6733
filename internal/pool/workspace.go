package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A workspace is a session's box, with all that ends with it.
type workspace struct {
	run.Box
	plan    *plan.Workspace
	pauses  pauses
	traffic oversight.Traffic
	current atomic.Pointer[oversight.Record] // the latest step, on whose behalf the jail connects
	python  *sessionPython

	life       context.Context // of its background steps
	end        context.CancelCauseFunc
	background sync.WaitGroup

	mutex     sync.Mutex
	leftovers []sandbox.Process // whose programs have ended, and left something running
}

// openWorkspace builds a box for its first step. It has the files of source, unless that is nil.
func openWorkspace(ctx context.Context, s *run.Supervisor, planned *plan.Workspace, first *oversight.Record,
	source *workspace) (_ *workspace, err error) {
	w := &workspace{plan: planned}
	w.Sources, w.Collector, w.Changes = s.Planner.Sources(), &harvest.Collector{}, map[string]harvest.ChangeList{}
	if w.Ports, err = s.Publish(); err != nil {
		return nil, err
	}
	if w.Box.Box, err = s.Planner.Isolation.Create(ctx, planned.Box); err != nil {
		w.Ports.Close()
		return nil, err
	}
	w.life, w.end = context.WithCancelCause(context.Background())
	w.pauses.box, w.pauses.deadlines = w.Box, map[sandbox.Process]time.Time{}
	w.current.Store(first.StandIn(&w.traffic))
	if planned.Box.Lasting {
		err = w.furnish(ctx, source)
	}
	if err == nil {
		w.Ports.Serve(w.Box)
		w.Proxy, err = s.Overseer.Serve(w.Box, w.current.Load)
	}
	if err != nil {
		w.close(func() {})
		return nil, err
	}
	return w, nil
}

func (w *workspace) furnish(ctx context.Context, source *workspace) error {
	if err := w.Ready(ctx); err != nil {
		return err
	}
	files := w.Files()
	if source == nil {
		return w.write(ctx, w.plan.Files)
	}
	if err := files.CopyFrom(ctx, source.Files()); err != nil {
		return fault.Invalid("cannot fork the session: %w", err)
	}
	// What it starts with is no step's work.
	for _, m := range w.plan.Box.Root.Mounts {
		if plan.IsCowVolume(m) {
			w.Changes[m.Target] = files.Changes(m)
		}
	}
	_, err := files.Output(w.Collector)
	return err
}

func (w *workspace) write(ctx context.Context, files []sandbox.File) error {
	err := w.Files().Write(ctx, files)
	if fault.Is[*sandbox.StepError](err) || errors.Is(err, sandbox.ErrOutOfMemory) {
		return err
	}
	return fault.InSpec(err)
}

// retire takes a process whose program has ended. What it has left runs on, and may go on printing.
func (w *workspace) retire(process sandbox.Process) {
	if !process.Lingers() {
		process.Close()
		return
	}
	stdio.Discard(process.Streams().Stdout)
	stdio.Discard(process.Streams().Stderr)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.leftovers = append(w.leftovers, process)
}

// reap closes the leftovers that have ended since.
func (w *workspace) reap() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.leftovers = slices.DeleteFunc(w.leftovers, func(process sandbox.Process) bool {
		if process.Lingers() {
			return false
		}
		process.Close()
		return true
	})
}

// close calls lastRecord once the list of the box's connections is whole.
func (w *workspace) close(lastRecord func()) {
	w.end(fault.ErrClosed)
	w.background.Wait()
	if w.python != nil {
		w.python.kill()
	}
	w.Kill()
	w.CloseProxy()
	lastRecord()
	w.Ports.Close()
	w.Close()
}
