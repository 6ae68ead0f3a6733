package judge

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/toolcache"
)

type noticeKey struct{}

// WithNotice returns a context under which a job says what it waits for, if that is the building of a cache.
func WithNotice(ctx context.Context, tell func(what string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, tell)
}

// useCache returns why the compiler has to do without one.
func (j *Judge) useCache(ctx context.Context, job *plan.Job, language *snippet.Language) (err error) {
	if language.Cache == nil || !strings.Contains(job.Code, language.Cache.NeedsIn) {
		return nil
	}
	cache := j.Supervisor.Planner.CacheOf(language)
	if err = j.caches.await(ctx, cache); err == nil && cache != nil {
		job.Cache, err = cache.Mount()
	}
	return err
}

// caches are being built. A build outlasts the job that began it: jobs whose callers give up
// sooner than it takes would otherwise never see it end.
type caches struct {
	mutex  sync.Mutex
	builds map[string]*build
}

type build struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // which stands, so that each job does not try again
}

// await returns once the cache is there. It may be nil.
func (c *caches) await(ctx context.Context, cache *plan.ToolCache) error {
	if cache == nil {
		return nil
	}
	if store := toolcache.Own(); store.Has(cache.Name) {
		store.Use(cache.Name)
		return nil
	}
	b := c.begin(ctx, cache)
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *caches) begin(job context.Context, cache *plan.ToolCache) *build {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if b := c.builds[cache.Name]; b != nil {
		return b
	}
	if tell, isWanted := job.Value(noticeKey{}).(func(string)); isWanted {
		tell(cache.What)
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &build{stop: stop, done: make(chan struct{})}
	if c.builds == nil {
		c.builds = map[string]*build{}
	}
	c.builds[cache.Name] = b
	go func() {
		defer close(b.done)
		defer stop()
		if b.err = toolcache.Own().Build(ctx, cache.Name, func(dir string) error { return fill(ctx, cache, dir) }); b.err == nil {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			delete(c.builds, cache.Name)
		}
	}()
	return b
}

func (c *caches) close() {
	c.mutex.Lock()
	builds := c.builds
	c.builds = nil
	c.mutex.Unlock()
	for _, b := range builds {
		b.stop()
		<-b.done
	}
}

func fill(ctx context.Context, cache *plan.ToolCache, dir string) error {
	spec := cache.Builder
	spec.OutputDir, spec.Stdout = dir, io.Discard // which keeps the files out of the Result
	result, err := runOwn(ctx, spec)
	isGo := cache.Target == snippet.GoCache
	// Go may fail at a package that needs a C compiler, and has built the others.
	if isEnough := succeeded(&result) || isGo && result.Status == run.StatusExited && len(result.Files) > 0; !isEnough {
		return errors.Join(err, errors.New(endOf(&result, "its builder")+lastWords(&result)))
	} else if !isGo {
		return nil
	}
	trim := filepath.Join(dir, "trim.txt")
	err = errors.Join(os.RemoveAll(trim), os.Symlink(snippet.GoTrimNote, trim))
	spec.Command, spec.OutputDir = []string{spec.Command[0], "version"}, ""
	spec.Volumes = []plan.Volume{{Host: dir, Jail: snippet.GoCache, Mode: plan.CopyOnWrite}}
	if result, _ = runOwn(ctx, spec); succeeded(&result) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, plan.TakesOverlay), nil, 0o644))
	}
	return errors.Join(err, ctx.Err())
}

// runOwn runs a program of gojail's choosing, which no policy or log has to see.
func runOwn(ctx context.Context, spec plan.Spec) (run.Result, error) {
	s, err := run.NewSupervisor(ctx, spec, "")
	if err != nil {
		return run.Refuse(err)
	}
	defer s.Close()
	return s.RunCold(ctx, spec.OwnJob(), nil)
}
