package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/phase"
)

// A run is one job on its way from a plan to a Result.
type run struct {
	*supervisor
	*plan
	begun  time.Time
	result Result
	record *record

	cell    *cell
	streams streams
	proxy   *egress.Proxy

	askedToEnd atomic.Int64 // when the caller last sent a signal that means so, as time since begun
}

func startAlone(ctx context.Context, spec Spec) (*run, error) {
	begun := time.Now()
	s, err := newSupervisor(ctx, spec, "run")
	if err != nil {
		return nil, err
	}
	phase.End(ctx, "check the spec")
	// A jail that a policy may refuse can wait for it.
	if backend, can := s.backend.(*namespaces.Backend); can && spec.Policy == "" {
		defer backend.HeadStart(ctx, &s.common)()
	}
	plan, err := s.plan(spec.ownJob())
	if err != nil {
		s.close()
		return nil, err
	}
	phase.End(ctx, "plan")
	r := s.newRun(plan, begun)
	if err := r.start(ctx, spec.Stdin, r.coldCell); err != nil {
		s.close()
		return nil, err
	}
	return r, nil
}

func (r *run) finishAlone(ctx context.Context) (Result, error) {
	defer phase.End(ctx, "clean up")
	defer r.close()
	defer r.cell.close()
	return r.finish(ctx)
}

func (s *supervisor) newRun(plan *plan, begun time.Time) *run {
	r := &run{supervisor: s, plan: plan, begun: begun, result: newResult()}
	r.record = s.overseer.newRecord(r.result.RunID, plan)
	return r
}

func (r *run) coldCell(ctx context.Context) (*cell, error) {
	return r.newCell(ctx, r.walls, r.backend.Prepare, false)
}

// start takes the run as far as a running program. If it fails, the run is over and recorded.
func (r *run) start(ctx context.Context, stdin io.Reader, nextCell func(context.Context) (*cell, error)) error {
	err := r.record.admit(ctx)
	if err == nil {
		err = r.launch(ctx, nextCell)
	}
	if err == nil {
		if err = r.connect(stdin); err != nil {
			err = fmt.Errorf("the program was killed as it started: %w", err)
		}
	}
	if err != nil {
		r.cell.close()
		_, err = r.end(r.failure(ctx, err))
		return err
	}
	phase.End(ctx, "build the jail")
	return nil
}

func (r *run) launch(ctx context.Context, nextCell func(context.Context) (*cell, error)) (err error) {
	// A jail that was prepared ahead may have died while it waited.
	const attempts = 2
	for attempt := 1; ; attempt++ {
		if r.cell, err = nextCell(ctx); err != nil {
			return err
		}
		if err := r.record.begin(); err != nil { // while init is at work
			return err
		}
		err = r.cell.Launch(ctx, &r.program)
		if !errors.Is(err, sandbox.ErrLost) || r.shared == nil || attempt == attempts {
			r.result.Usage.SetupMS = milliseconds(time.Since(r.begun))
			return err
		}
		r.cell.close()
		nextCell = r.coldCell
	}
}

// connect serves a launched jail's streams and network.
func (r *run) connect(stdin io.Reader) (err error) {
	if r.egress != nil {
		if r.proxy, err = r.serveEgress(r.cell, func() *record { return r.record }); err != nil {
			return err
		}
	}
	if err = r.streams.start(r.cell, &r.spec, stdin, r.job.Limits.MaxOutput); err != nil && r.proxy != nil {
		r.proxy.Close()
	}
	return err
}

// finish waits for the program and reports. The caller closes the cell.
func (r *run) finish(ctx context.Context) (Result, error) {
	stop := context.AfterFunc(ctx, func() { r.cell.Kill(sandbox.Canceled) })
	outcome := r.cell.Wait()
	stop()
	phase.End(ctx, "run the program")
	if r.proxy != nil {
		r.proxy.Close()
	}
	return r.report(ctx, outcome, &harvest.Collector{})
}

// report puts together the Result of a program, or a session's step, that has ended.
func (r *run) report(ctx context.Context, outcome sandbox.Outcome, files *harvest.Collector) (Result, error) {
	impatient := ctx.Done()
	if outcome.End != sandbox.Finished || r.endedOnRequest() {
		impatient = closedChannel()
	}
	undelivered := errors.Join(r.streams.finish(&r.result, impatient), r.collectFiles(files))
	r.collectChanges()
	r.collectConnections()
	err := r.judge(ctx, outcome)
	if r.streams.abandoned && r.result.Status == StatusExited {
		undelivered = canceledError{context.Canceled, errors.New("the end of the output was dropped, since its reader had stalled")}
		if ctx.Err() != nil {
			undelivered = canceled(ctx)
		}
	}
	if err == nil && undelivered != nil {
		err = undelivered
		r.result.fail(err)
	}
	r.addHints(outcome, err)
	return r.end(err)
}

// endedOnRequest tells a program that has obeyed a signal from one that went on after it.
func (r *run) endedOnRequest() bool {
	const timeToObey = 10 * time.Second
	asked := time.Duration(r.askedToEnd.Load())
	return asked != 0 && time.Since(r.begun)-asked < timeToObey
}

// end writes the last audit record.
func (r *run) end(err error) (Result, error) {
	r.warnOfOldVolumes()
	if failure := r.record.end(&r.result, r.streams.transcripts()); failure != nil && err == nil {
		err = fmt.Errorf("the program ran (%s, exit code %d), but %w", r.result.Status, r.result.ExitCode, failure)
		r.result.fail(err)
	}
	if err != nil {
		return r.result, &endedError{err, r.result}
	}
	return r.result, nil
}

func closedChannel() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
