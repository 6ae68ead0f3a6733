package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Warm says what another process needs to build boxes ahead for runs like this one. It
// has no code, arguments or streams, which stay with each run, as do its policy and log.
type Warm struct {
	Spec                Spec
	Merged              bool
	Terminal, ProxyPort int
	Options, Env        []string // Python's, if the program can be a template's fork
	// Fingerprint is the same for runs that can take each other's boxes, if their Env is too.
	Fingerprint string
}

// KeepWarm prepares a run of the Spec's own job for such a box. It reports false if none would do.
func (p *Planner) KeepWarm(plan *Plan) (_ Warm, isPossible bool) {
	s, box := &p.Spec, plan.Box
	w := Warm{Merged: box.Merged, Terminal: box.Terminal, ProxyPort: box.ProxyPort, Spec: Spec{
		Job:    Job{Command: s.Command[:min(len(s.Command), 1)], Language: plan.Job.Language, Env: s.Env, Limits: s.Limits},
		Python: s.Python, Dir: s.Dir, User: s.User, Volumes: s.Volumes, Tmpfs: s.Tmpfs, Seccomp: s.Seccomp,
		Tools: s.Tools, Preset: s.Preset, Stack: s.Stack,
		RootFS: s.RootFS, Image: s.Image, CgroupParent: s.CgroupParent, RequireCgroups: s.RequireCgroups,
	}}
	if runsPython(plan) {
		p.sharedPython = plan.shown
		if p.MayFork() && p.PythonIsTheHosts() && !slices.ContainsFunc(plan.Program.Env, showsInStart) {
			w.Options, w.Env, w.Spec.Preload = pythonOptions(plan.Program.Args), plan.Program.Env, s.Preload
		}
		p.ImportFirst(&plan.Program)
	}
	if w.Options == nil {
		w.Env, w.Spec.Preload = nil, nil
	}
	w.Fingerprint = w.fingerprint(plan)
	// A tracer's listener is served from the moment that the box is built, and a loan has no way to ports or volumes.
	// Nor does the other process have what a compiler has made, the user's languages, or this run's authority.
	isOwn := plan.Language != nil && (plan.Language.IsCompiled() || plan.Language.IsDefined) || p.trust != nil
	return w, p.Isolation.IsNative && !box.Trace && !box.Dials && len(box.Volumes) == 0 && !isOwn
}

func runsPython(plan *Plan) bool {
	if plan.Job.Language != "" {
		return plan.Job.Language == "python"
	}
	version, isPython := strings.CutPrefix(path.Base(plan.Job.Command[0]), "python")
	return isPython && strings.Trim(version, "0123456789.t") == ""
}

// showsInStart is true of the variables that have Python report on its start, or go on after the program.
func showsInStart(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.Contains([]string{
		"PYTHONINSPECT", "PYTHONVERBOSE", "PYTHONPROFILEIMPORTTIME", "PYTHONDEVMODE", "PYTHONWARNINGS",
		"PYTHONTRACEMALLOC", "PYTHONFAULTHANDLER", "PYTHONMALLOCSTATS", "LD_DEBUG", "LD_PRELOAD",
	}, name)
}

func (w *Warm) fingerprint(plan *Plan) string {
	box, limits := plan.Box, plan.Box.Limits
	text := fmt.Appendf(make([]byte, 0, 4096), "%q %d %d %d %d %v %t %d %d %q %t %q %q %d",
		box.Root.Tree, box.UID, box.GID, limits.Memory, limits.Pids, limits.CPUs, box.Merged, box.Terminal, box.ProxyPort,
		box.CgroupParent, box.RequireCgroups, w.Spec.Seccomp.Allow, w.Spec.Seccomp.Profile, box.Stack)
	if w.Options != nil {
		text = fmt.Appendf(text, "%q %q %q %q", plan.shown.Path, w.Options, w.Spec.Preload, plan.Program.Dir)
	}
	for _, m := range box.Root.Mounts {
		text = fmt.Appendf(text, "%s\x00%s\x00%s\x00%d %d %t %t %t %t\x00",
			string(m.Kind), m.Target, m.Source, m.Size, m.Mode, m.Writable, m.NoExec, m.IsFile, m.Private)
	}
	return string(text)
}

// Planner is for that other process, which has the first run's directory and environment. Its Shared is the box.
func (w *Warm) Planner() (*Planner, error) {
	p, err := New(w.Spec)
	if err != nil {
		return nil, err
	}
	p.Common.Merged, p.Common.Terminal, p.Common.ProxyPort, p.warm = w.Merged, w.Terminal, w.ProxyPort, *w
	plan, err := p.Plan(w.Spec.OwnJob())
	if err == nil && w.fingerprint(plan) != w.Fingerprint {
		err = errors.New("the host has changed since the run was planned")
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.Shared, p.sharedPython, p.replaceable = plan.Box, plan.shown, listReplaceable(&plan.Box.Root)
	return p, nil
}
