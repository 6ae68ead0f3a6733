package jail

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gojail/gojail/internal/namespaces"
	"github.com/gojail/gojail/internal/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/stdio"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A template is the jailed Python from which a pool's warm jobs are forked. Their jails are
// nested in its own.
type template struct {
	pool    *Pool
	backend *namespaces.Backend

	unusable  atomic.Bool // this Python cannot be a template
	explained atomic.Bool

	mutex   sync.Mutex
	running *interpreter
	failure error // why it is unusable
	served  bool  // one has been ready before
}

// newTemplate returns nil where jobs could not have the same walls as cold ones, or would
// share what they write.
func newTemplate(p *Pool) *template {
	s := p.supervisor
	backend, nests := s.backend.(*namespaces.Backend)
	if !nests || p.options.Cold || s.hasVolume(ReadWrite) || s.hasVolume(CopyOnWrite) ||
		s.common.Profile || s.common.Trace || s.common.UID == 0 {
		return nil
	}
	return &template{pool: p, backend: backend}
}

// suits reports whether a fork would behave as a new interpreter would.
func (t *template) suits(plan *plan, job Job) bool {
	readAtStart := func(pair string) bool {
		return slices.ContainsFunc([]string{"PYTHON", "LD_", "LC_", "LANG", "TZ=", "HOME=", "MALLOC_", "GLIBC_"},
			func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
	}
	for _, module := range slices.Concat(pyhost.TemplateModules(), t.pool.supervisor.spec.Preload) {
		name, _, _ := strings.Cut(rootfs.Home+"/"+module, ".")
		if len(job.Files) > 0 && (hasFile(plan.program.Files, name+".py") || hasFile(plan.program.Files, name+"/__init__.py")) {
			return false // the job's file would shadow it
		}
	}
	// Until a job has been told why there is no template, they go on asking for one.
	return plan.job.Language == "python" && (!t.unusable.Load() || !t.explained.Load()) && !slices.ContainsFunc(job.Env, readAtStart)
}

// check starts the template, and returns only an error that a cold start would not cure.
func (t *template) check(ctx context.Context) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	err := t.start(ctx)
	if _, bad := errors.AsType[*SpecError](err); bad || errors.Is(err, ErrNotFound) {
		return err
	}
	if ctx.Err() != nil {
		return canceled(ctx)
	}
	return nil
}

func (t *template) start(ctx context.Context) (err error) {
	if t.failure != nil {
		return t.failure
	}
	plan, err := t.plan()
	if err == nil {
		t.running, err = t.pool.supervisor.startInterpreter(ctx, plan)
	}
	if err != nil {
		if _, mayPass := errors.AsType[*sandbox.StepError](err); !mayPass && !t.served {
			t.failure = err
			t.unusable.Store(true)
		}
		return err
	}
	t.served = true
	// A preloaded module may print in each fork, which must not fill the pipes.
	stdio.CopyOutput(t.running.cell.pipes.Stdout, nil, 0)
	stdio.CopyOutput(t.running.cell.pipes.Stderr, nil, 0)
	return nil
}

// plan is a job's, with what nesting takes. The limits cover the preloaded modules and every
// job's init; each job has a cgroup of its own.
func (t *template) plan() (*plan, error) {
	const memoryForModules, memoryForEachInit, spareThreads = 2 << 30, 16 << 20, 256
	s := t.pool.supervisor
	plan, err := s.plan(Job{Code: pyhost.Template(s.spec.Preload)})
	if err != nil {
		return nil, err
	}
	walls, jails := *plan.walls, t.pool.spares()
	walls.Root, walls.ProxyPort, walls.HasOneUser = walls.Root.ForNesting(), 0, false
	walls.Nests = true
	walls.Limits = sandbox.Limits{
		Memory: max(walls.Limits.Memory, memoryForModules) + int64(jails)*memoryForEachInit,
		Pids:   min(jails*(walls.Limits.Pids+2)+spareThreads, maxPids), // RLIMIT_NPROC counts nested jails too
		CPUs:   float64(runtime.NumCPU()),
	}
	plan.walls, plan.program.Limits = &walls, walls.Limits
	walls.Filter, err = seccomp.New(seccomp.Options{Allow: s.spec.Seccomp.Allow, Template: true})
	return plan, err
}

// prepare is the builder of warm jails.
func (t *template) prepare(ctx context.Context, walls *sandbox.Plan, streams sandbox.Streams) (sandbox.Jail, error) {
	return t.backend.PrepareNested(ctx, walls, streams, func(control int) error {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if t.running != nil {
			if err := t.running.channel.Fork(control); !errors.Is(err, pyhost.ErrGone) {
				return err
			}
			t.running.cell.close()
		}
		if err := t.start(ctx); err != nil {
			t.running = nil
			return err
		}
		return t.running.channel.Fork(control)
	})
}

// explainColdStart says, once, why jobs are slower than they could be.
func (t *template) explainColdStart(result *Result, cause error) {
	if !errors.Is(cause, sandbox.ErrLost) && !t.explained.Swap(true) {
		result.warn("Python was started cold: %v", cause)
	}
}

func (t *template) close() {
	if t.running != nil {
		t.running.cell.close()
	}
}
