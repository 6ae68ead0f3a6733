package plan

import (
	"fmt"
	"hash/fnv"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/toolcache"
	"github.com/gojail/gojail/rootfs"
)

// ForCompiling returns the planner of the jails in which code is compiled. They have the Spec's root,
// volumes, files and variables, limits of their own, and no way in or out. It is not to be closed.
func (p *Planner) ForCompiling() *Planner {
	const leastPids = 128
	s, c := &p.Spec, &Planner{
		Tree: p.Tree, Image: p.Image, Isolation: p.Isolation, Common: p.Common, Languages: p.Languages,
		mounts: slices.Clone(p.mounts), tools: p.tools, ProductRoom: homeSize(p.mounts),
	}
	limits := Limits{
		Memory: s.Limits.CompileMemory, Timeout: s.Limits.CompileTimeout, Pids: max(s.Limits.Pids, leastPids), CPUs: s.Limits.CPUs,
	}
	c.Spec = Spec{
		Job: Job{Env: s.Env, Files: s.Files, Labels: s.Labels, Limits: limits.or(DefaultLimits())}, Python: s.Python,
		Dir: rootfs.Home, Stack: s.Stack, Seccomp: s.Seccomp, Image: s.Image, Isolation: s.Isolation, Policy: s.Policy,
	}
	box := &c.Common
	box.Limits, box.ProxyPort, box.Dials, box.Merged, box.Terminal = limits.forSandbox(), 0, false, false, 0
	for i := range c.mounts {
		if m := &c.mounts[i]; m.Target == rootfs.Home {
			m.Size, m.NoExec = max(m.Size, limits.Memory), false
		}
	}
	return c
}

// CompileJob is for the planner from ForCompiling. limits are those that the job has in full.
func CompileJob(job *Job, language *snippet.Language, limits Limits) Job {
	files := map[string][]byte{}
	for name, content := range job.Files {
		if rootfs.Beneath(from(rootfs.Home, name), rootfs.Home) { // a session's may lie anywhere
			files[name] = content
		}
	}
	if language.Cache != nil && language.Cache.Target == snippet.GoCache { // or Go does its housekeeping each time
		files[snippet.GoTrimNote], files[".config/go/telemetry/mode"] = strconv.AppendInt(nil, time.Now().Unix(), 10), []byte("off")
	}
	return Job{
		ID: job.ID, Code: job.Code, Language: job.Language, Session: job.Session, Env: job.Env, Labels: job.Labels, Files: files,
		Limits: Limits{Memory: limits.CompileMemory, Timeout: limits.CompileTimeout}, Part: Part{Stage: Compiling},
	}
}

// A ToolCache is a language's cache for the compiler that a Planner finds.
type ToolCache struct {
	*snippet.Cache
	Name    string // in the store
	Builder Spec   // which lacks only its OutputDir
}

// TakesOverlay is the note in a cache that this host can lay an overlay on it.
const TakesOverlay = "takes-overlay"

// CacheOf returns nil if there is no cache, or no compiler.
func (p *Planner) CacheOf(language *snippet.Language) *ToolCache {
	if language.Cache == nil {
		return nil
	}
	kind, compiler, source := language.Name+"-of-a-root", language.Compile.Programs[0], p.Tree
	for _, name := range language.Compile.Programs {
		if source == "" {
			found, _ := interp.Resolve(name, interp.Caller{})
			kind, compiler, source = language.Name, name, found.Path
		}
	}
	if source == "" {
		return nil
	}
	sum := fnv.New64a()
	fmt.Fprint(sum, source, identify(source, true), language.Cache.Args)
	s, cache := &p.Spec, language.Cache
	limits := Limits{Memory: 4 << 30, Pids: 1024, CPUs: float64(min(runtime.NumCPU(), 8)), Timeout: 20 * time.Minute}
	builder := Spec{
		Job:   Job{Command: append([]string{compiler}, cache.Args...), Env: cache.Env, Files: cache.Files, Limits: limits},
		Tmpfs: []Tmpfs{{Path: rootfs.Home, Size: 1 << 30}}, RootFS: s.RootFS, Image: s.Image,
		CgroupParent: s.CgroupParent, RequireCgroups: s.RequireCgroups, Executable: s.Executable,
	}
	if p.Tree != "" { // whose compiler is no more trusted than the rest of it
		builder.Isolation, builder.Kernel, builder.Accel = s.Isolation, s.Kernel, s.Accel
	}
	return &ToolCache{cache, kind + "-" + strconv.FormatUint(sum.Sum64(), 16), builder}
}

// Mount shows a cache that has been built, read-only.
func (c *ToolCache) Mount() (*rootfs.Mount, error) {
	source, info, err := HostPath("the cache", toolcache.Own().Dir(c.Name))
	if err != nil {
		return nil, err
	}
	return new(privateBind(source, c.Target, info)), nil
}

// GoCacheForBuilds returns nil unless the build preset is to start from one.
func (p *Planner) GoCacheForBuilds() *ToolCache {
	if p.Spec.Preset != BuildPreset || !p.Isolation.IsNative {
		return nil
	}
	language, _ := snippet.Set{}.Lookup("go")
	return p.CacheOf(language)
}

// RunsGo reports whether the job's command is the go tool.
func (j *Job) RunsGo() bool { return len(j.Command) > 0 && path.Base(j.Command[0]) == "go" }

// goCacheCopy returns a copy-on-write one, if it has been built. It must never be in a template, whose jobs would share it.
func (p *Planner) goCacheCopy() []rootfs.Mount {
	cache := p.GoCacheForBuilds()
	if cache == nil || !toolcache.Own().Has(cache.Name, TakesOverlay) {
		return nil
	}
	m, err := cache.Mount()
	if err != nil {
		return nil
	}
	toolcache.Own().Use(cache.Name)
	m.Kind, m.Writable, m.Size, m.Mode = rootfs.Overlay, true, homeSize(p.mounts), 0o755
	return []rootfs.Mount{*m}
}

// cachesOf returns the compilers' caches that a job's box has, beyond what all have.
func (p *Planner) cachesOf(plan *Plan) []rootfs.Mount {
	switch job := &plan.Job; {
	case job.Cache != nil:
		return []rootfs.Mount{*job.Cache}
	case p.Spec.Preset == BuildPreset && !runsPython(plan):
		return p.goCacheCopy()
	}
	return nil
}

// IsCowVolume is true of the caller's own copy-on-write mounts, whose changes are reported.
func IsCowVolume(m rootfs.Mount) bool {
	return m.Kind == rootfs.Overlay && (m.Target != snippet.GoCache || !strings.Contains(m.Source, path.Base(string(toolcache.Own()))))
}
