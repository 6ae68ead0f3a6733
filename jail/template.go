package jail

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gojail/gojail/internal/pool/pyhost"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A template is the jailed Python from which a pool's warm jobs are forked. Their jails are
// nested in its own.
type template struct {
	pool    *Pool
	backend *namespaces.Backend
	root    rootfs.Layout // its own
	nested  sandbox.Plan  // its jobs'

	unusable  atomic.Bool // this Python cannot be a template
	explained atomic.Bool

	mutex   sync.Mutex
	running *forker
	failure error // why it is unusable
	served  bool  // one has been ready before
}

// A forker is a template's interpreter. One that has been replaced lasts as long as its jails.
type forker struct {
	*interpreter
	users atomic.Int64 // its jails, and the template while it is the running one
}

func (f *forker) release() {
	if f.users.Add(-1) == 0 {
		f.cell.close()
	}
}

// A forkedJail keeps its forker alive.
type forkedJail struct {
	sandbox.Jail
	forker  *forker
	release sync.Once
}

func (j *forkedJail) Ready(ctx context.Context) error {
	defer time.AfterFunc(sandbox.Stalled, j.forker.cell.Resume).Stop() // someone may have stopped it
	return j.Jail.Ready(ctx)
}

func (j *forkedJail) Close() {
	j.Jail.Close()
	j.release.Do(j.forker.release)
}

// mayFork is false where forked jobs could not have the same walls as cold ones, or would
// share what they write.
func (s *supervisor) mayFork() bool {
	_, nests := s.backend.(*namespaces.Backend)
	return nests && !s.hasVolume(ReadWrite) && !s.hasVolume(CopyOnWrite) &&
		!s.common.Profile && !s.common.Trace && s.common.UID != 0
}

func newTemplate(p *Pool) *template {
	s := p.supervisor
	t := &template{pool: p, backend: s.backend.(*namespaces.Backend), nested: *s.shared}
	t.root, t.nested.Aside = s.withVolumesAside()
	return t
}

// suits reports whether a fork would behave as a new interpreter would.
func (t *template) suits(plan *plan, job Job) bool {
	readAtStart := func(pair string) bool {
		return slices.ContainsFunc([]string{"PYTHON", "LD_", "LC_", "LANG", "TZ=", "HOME=", "MALLOC_", "GLIBC_"},
			func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
	}
	files := plan.program.Files
	has := func(module string) bool {
		name, _, _ := strings.Cut(rootfs.Home+"/"+module, ".")
		return hasFile(files, name+".py") || hasFile(files, name+"/__init__.py")
	}
	shadows := len(files) > 1 && (slices.ContainsFunc(pyhost.TemplateModules(), has) || hasFile(files, userSite) ||
		len(job.Files) > 0 && slices.ContainsFunc(t.pool.supervisor.spec.Preload, has))
	return plan.job.Language == "python" && !shadows && !slices.ContainsFunc(job.Env, readAtStart)
}

// isWanted stays true until a job has been told why there is no template.
func (t *template) isWanted() bool { return !t.unusable.Load() || !t.explained.Load() }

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
	var started *interpreter
	if err == nil {
		started, err = t.pool.supervisor.startInterpreter(ctx, plan)
	}
	if err != nil {
		if _, mayPass := errors.AsType[*sandbox.StepError](err); !mayPass && !t.served {
			t.failure = err
			t.unusable.Store(true)
		}
		return err
	}
	t.running, t.served = &forker{interpreter: started}, true
	t.running.users.Add(1)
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
	withheld := s.otherFiles()
	plan, err := s.plan(Job{Code: pyhost.Template(s.spec.Preload, append(s.volumeTargets(), withheld...))})
	if err != nil {
		return nil, err
	}
	plan.program.Files = slices.DeleteFunc(plan.program.Files, func(f sandbox.File) bool {
		return slices.Contains(withheld, f.Path)
	})
	walls, jails := *plan.walls, t.pool.spares()
	walls.Root, walls.ProxyPort, walls.HasOneUser, walls.Nests = t.root, 0, false, true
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
func (t *template) prepare(ctx context.Context, _ *sandbox.Plan, streams sandbox.Streams) (sandbox.Jail, error) {
	var from *forker
	jail, err := t.backend.PrepareNested(ctx, &t.nested, streams, func(control int) (err error) {
		from, err = t.fork(ctx, control)
		return err
	})
	if err == nil {
		return &forkedJail{Jail: jail, forker: from}, nil
	}
	if from != nil {
		from.release()
	}
	return nil, err
}

// fork first replaces an interpreter that is dead, or has old sources. The caller releases the forker.
func (t *template) fork(ctx context.Context, control int) (*forker, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	err := pyhost.ErrGone
	if t.running != nil && !t.pool.supervisor.sources.changedSince(t.running.cell.sources) {
		err = t.running.channel.Fork(control)
	}
	if errors.Is(err, pyhost.ErrGone) {
		t.close()
		if err = t.start(ctx); err == nil {
			err = t.running.channel.Fork(control)
		}
	}
	if err != nil {
		return nil, err
	}
	t.running.users.Add(1)
	return t.running, nil
}

// explainColdStart says, once, why jobs are slower than they could be.
func (t *template) explainColdStart(result *Result, cause error) {
	if !errors.Is(cause, sandbox.ErrLost) && !t.explained.Swap(true) {
		result.warn("Python was started cold: %v", cause)
	}
}

func (t *template) close() {
	if t.running != nil {
		t.running.release()
		t.running = nil
	}
}
