package pool

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/sysfile"
)

// A template is the jailed Python from which a pool's warm jobs are forked. Their boxes are nested in its own.
type template struct {
	planner *plan.Planner
	boxes   int // the most that it has at a time

	unusable  atomic.Bool // this Python cannot be a template
	explained atomic.Bool
	mayJudge  atomic.Bool // a job has had tests

	mutex   sync.Mutex
	running *forker
	failure error // why it is unusable
	served  bool  // one has been ready before
}

// A forker is a template's interpreter. One that has been replaced lasts as long as its boxes.
type forker struct {
	interpreter
	box    run.Box
	aside  map[string]string
	users  atomic.Int64 // its boxes, and the template while it is the running one
	isGone atomic.Bool
}

func (f *forker) release() {
	if f.users.Add(-1) == 0 {
		f.box.Close()
	}
}

// A forkedBox keeps its forker alive.
type forkedBox struct {
	sandbox.Box
	channel *os.File
	release func()
}

// Lend adds the channel, at whose end the template would exit.
func (b forkedBox) Lend(send func(sandbox.Loan) error) error {
	return b.Box.Lend(func(loan sandbox.Loan) error {
		loan.Descriptors = append(loan.Descriptors, sysfile.Descriptor(b.channel))
		return send(loan)
	})
}

func (b forkedBox) Close() {
	b.Box.Close()
	b.release()
}

// isWanted stays true until a job has been told why there is no template.
func (t *template) isWanted() bool { return !t.unusable.Load() || !t.explained.Load() }

// check starts the template.
func (t *template) check(ctx context.Context) error {
	f, err := t.acquire(ctx)
	if err == nil {
		f.release()
	}
	return err
}

// newBox is the source of warm boxes.
func (t *template) newBox(ctx context.Context, shared *sandbox.Plan) (sandbox.Box, error) {
	const attempts = 2 // the interpreter may have died since its last fork
	for attempt := 1; ; attempt++ {
		f, err := t.acquire(ctx)
		if err != nil {
			return nil, err
		}
		nested := *shared
		nested.Aside = f.aside
		box, err := f.box.Nest(ctx, &nested, func(control, pidNamespace, exit int) error {
			return f.channel.Fork(control, pidNamespace, exit, t.mayJudge.Load())
		})
		if err == nil {
			return forkedBox{box, f.process.Streams().Channel, sync.OnceFunc(f.release)}, nil
		}
		if errors.Is(err, pyhost.ErrGone) || errors.Is(err, sandbox.ErrLost) {
			f.isGone.Store(true)
		}
		f.release()
		if !f.isGone.Load() || attempt == attempts {
			return nil, err
		}
	}
}

// acquire first replaces an interpreter that is gone, or has old sources. The caller releases the forker.
func (t *template) acquire(ctx context.Context) (*forker, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.failure != nil {
		return nil, t.failure
	}
	if f := t.running; f == nil || f.isGone.Load() || !t.planner.AreCurrent(f.box.Sources) {
		t.retire()
		err := t.start(ctx)
		if err != nil && !fault.Is[*sandbox.StepError](err) && !t.served { // a failed step may pass
			t.failure = err
			t.unusable.Store(true)
		}
		if err != nil {
			return nil, err
		}
	}
	t.running.users.Add(1)
	return t.running, nil
}

func (t *template) start(ctx context.Context) error {
	planned, aside, err := t.planner.Template(t.boxes)
	if err != nil {
		return err
	}
	planned.Box.Pauses, planned.Box.Channel = true, true
	started := &forker{box: run.Box{Sources: t.planner.Sources()}, aside: aside}
	if started.box.Box, err = t.planner.Isolation.Create(ctx, planned.Box); err != nil {
		return err
	}
	if err := started.start(ctx, started.box, &planned.Program); err != nil {
		started.box.Close()
		return err
	}
	t.running, t.served = started, true
	t.running.users.Add(1)
	// A preloaded library may print in each fork, which must not fill the pipes.
	stdio.CopyOutput(started.process.Streams().Stdout, nil, 0)
	stdio.CopyOutput(started.process.Streams().Stderr, nil, 0)
	return nil
}

// explainColdStart says, once, why jobs are slower than they could be.
func (t *template) explainColdStart(result *run.Result, cause error) {
	if errors.Is(cause, sandbox.ErrLost) {
		return
	}
	if t.explained.CompareAndSwap(false, true) {
		result.Warn("Python was started cold: %v", cause)
	}
}

func (t *template) retire() {
	if t.running != nil {
		t.running.release()
		t.running = nil
	}
}
