package run

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/project"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/rootfs"
)

// Hints about what the host has and the jail has not. A pool's jobs are not to learn what the host has by asking,
// so they hear only of the programs that they could run anyway, and of pointers that they cannot have written.

func (r *Run) isPooled() bool { return r.planner.Shared != nil }

func (r *Run) hintAtMissingProgram(c *clues) {
	name := r.plan.Program.Args[0]
	inJail := func(candidate string) bool { return r.plan.Box.Root.Has(r.plan.JailPath(candidate)) }
	switch {
	case slices.ContainsFunc(r.plan.Program.Paths, r.hintAtBrokenPath):
	case slices.ContainsFunc(r.plan.Program.Paths, inJail):
		r.Result.Hint("%s is there, but is not executable, or the interpreter or loader that it names is not in the jail",
			name)
	case name == "python" && slices.ContainsFunc(r.plan.Program.Paths, func(path string) bool { return inJail(path + "3") }):
		r.Result.Hint("it is called python3 here")
	case strings.Contains(name, " ") && len(r.plan.Program.Args) == 1:
		r.Result.Hint("the command is a single word with spaces in it; for a shell to split it, use: sh -c %.200s",
			shellquote.Word(name))
	case strings.Contains(name, "=") && !strings.Contains(name, "/"):
		r.Result.Hint("set a variable with -e NAME=VALUE, before the --")
	case !r.isPooled() && strings.Contains(name, "/"):
		r.hintAtHostPath(name)
	case r.plan.Box.Lasting: // whose mounts were chosen before this step
		r.hintAtTools(c, []string{name})
	}
}

func (r *Run) hintAtWhatIsOutside(c *clues) {
	missing := c.missing()
	suspects := wordsOf(missing)
	if r.Result.ExitCode == exitNotFound || c.said == "" {
		suspects = wordsOf(missing + c.asked)
	}
	r.hintAtTools(c, suspects)
	hasVolumes := len(r.planner.Spec.Volumes) > 0
	if hasVolumes && missing != "" {
		suspects = wordsOf(missing + c.asked)
	}
	for _, word := range suspects {
		if hasVolumes || word[0] == '/' {
			_ = slices.ContainsFunc([]string{word, word + ".py", "node_modules/" + word}, r.hintAtBrokenPath)
		}
	}
	r.hintAtPointers(c, missing)
	if !r.isPooled() {
		r.hintAtHostPaths(missing)
		r.hintAtSettings(c, missing)
	}
}

// inJailsPath returns what a name means there, or "".
func (r *Run) inJailsPath(name string) string {
	for _, dir := range r.plan.SearchPath() {
		if candidate := r.plan.JailPath(path.Join(dir, name)); r.plan.Finds(candidate) {
			return candidate
		}
	}
	return ""
}

// hintAtTools is for the programs that a shell or a build starts, which nobody has resolved.
func (r *Run) hintAtTools(c *clues, suspects []string) {
	if r.planner.Tree != "" {
		return
	}
	job := &r.plan.Job
	isShell := job.Language == "bash" || len(job.Command) > 0 && strings.HasSuffix(job.Command[0], "sh")
	for _, name := range plan.BuildTools {
		if isShell && !slices.Contains(suspects, name) && slices.Contains(wordsOf(c.asked), name) {
			suspects = append(slices.Clip(suspects), name)
		}
	}
	for _, name := range suspects {
		if strings.Contains(name, "/") {
			continue
		}
		callers, err := interp.Resolve(name, interp.Caller{})
		if err != nil || slices.Contains(r.plan.SearchPath(), filepath.Dir(callers.Path)) && r.plan.Finds(callers.Path) {
			continue
		}
		flags := "--tool " + shellquote.Word(name)
		if slices.Contains(plan.BuildTools[:], name) {
			flags += ", or --preset build"
		}
		if own := r.inJailsPath(name); own == "" {
			r.hintOnce("%s is on your PATH but not on the jail's; add %s", name, flags)
		} else if len(callers.BinDirs) > 0 {
			r.hintOnce("%s is %s in the jail, and %s in your shell; for that one, add %s", name, own, callers.Path, flags)
		}
	}
}

// mayBePlanted is true of what an earlier job of the pool could have written.
func (r *Run) mayBePlanted(host string) bool {
	return r.isPooled() && slices.ContainsFunc(r.planner.Volumes(), func(m rootfs.Mount) bool {
		return plan.ModeOf(m) == plan.ReadWrite && (host == m.Source || rootfs.Beneath(host, m.Source))
	})
}

// hintAtBrokenPath reports whether a link on the way to a file, or a script's interpreter, leads out of the jail.
func (r *Run) hintAtBrokenPath(name string) bool {
	name = r.plan.JailPath(name)
	link, found := r.plan.BrokenLink(name)
	if !found {
		return r.hintAtInterpreter(name)
	}
	if r.mayBePlanted(link.Host) || r.planner.Tree != "" && !r.planner.InVolume(link.Path) {
		return false
	}
	host, info, err := plan.HostPath("", link.Host)
	switch {
	case err != nil:
		return false
	case isRunnable(info) && r.planner.Tree == "" && strings.HasPrefix(path.Base(host), "python"):
		r.hintOnce("%s is a link to %s, which is not in the jail; add --preset build, or --tool %s",
			link.Path, link.Target, shellquote.Word(link.Target))
	case !r.planner.InVolume(link.Path) && isPublicSetting(host):
		r.hintAtSetting(host)
	default:
		r.hintAtPointer(project.Pointer{What: link.Path + " is a link to", Host: host, Jail: link.Target})
	}
	return true
}

func isRunnable(info os.FileInfo) bool { return info.Mode().IsRegular() && info.Mode()&0o111 != 0 }

func (r *Run) hintAtInterpreter(script string) bool {
	host := r.plan.Box.Root.HostPath(script)
	if !r.planner.InVolume(script) || !r.plan.Finds(script) || r.mayBePlanted(host) {
		return false
	}
	if info, err := os.Lstat(host); err != nil || !isRunnable(info) {
		return false
	}
	line, _, _ := strings.Cut(sysfile.ReadStart(host, 256), "\n")
	words := strings.Fields(strings.TrimPrefix(line, "#!"))
	if !strings.HasPrefix(line, "#!") || len(words) == 0 || !path.IsAbs(words[0]) || r.plan.Finds(path.Clean(words[0])) {
		return false
	}
	if _, err := interp.Resolve(words[0], interp.Caller{}); err != nil {
		return false
	}
	r.hintOnce("%s starts with #!%s, which is not in the jail; add --preset build, or --tool %s",
		script, words[0], shellquote.Word(words[0]))
	return true
}

func (r *Run) hintAtPointers(c *clues, missing string) {
	projects := r.planner.Projects()
	for _, dir := range projects {
		for _, p := range project.Pointers(dir) {
			if c.mentions(p.Clues...) && (p.IsMutual || !r.mayBePlanted(dir.Host)) {
				r.hintAtPointer(p)
			}
		}
	}
	if c.said != "" && !c.says("import", "module") {
		return
	}
	for _, prefix := range r.pythonPrefixes(c, projects) {
		for _, p := range project.EditableInstalls(prefix) {
			if c.mentions(p.Clues...) && !r.mayBePlanted(prefix.Host) {
				r.hintAtPointer(p)
			}
		}
	}
	if _, rest, found := strings.Cut(missing, "No module named "); found && !r.isPooled() {
		module, _, _ := strings.Cut(append(wordsOf(rest), "")[0], ".")
		if module == "" || strings.Contains(module, "/") {
			return
		}
		for _, p := range project.CallersModules(module, rootfs.Home) {
			r.hintAtPointer(p)
		}
	}
}

// pythonPrefixes lists the installations and venvs that the program may have used.
func (r *Run) pythonPrefixes(c *clues, projects []project.Dir) (prefixes []project.Dir) {
	for _, bind := range r.planner.Prefixes(r.plan) {
		bind, _, _ = strings.Cut(bind, "/lib/python") // where only parts of a venv are shown
		prefixes = append(prefixes, project.Dir{Host: bind, Jail: bind})
	}
	for _, dir := range projects {
		for _, venv := range project.Venvs(dir.Host) {
			inJail := dir.Jail + venv[len(dir.Host):]
			if c.mentions(path.Base(inJail), "uv", "poetry") || slices.Contains(r.plan.SearchPath(), inJail+"/bin") {
				prefixes = append(prefixes, project.Dir{Host: venv, Jail: inJail})
			}
		}
	}
	return slices.Compact(prefixes)
}

func (r *Run) hintAtPointer(p project.Pointer) {
	// A directory that only holds other mounts is not there yet.
	if r.plan.Box.Root.HostPath(p.Jail) != "" && r.plan.Finds(p.Jail) {
		return
	}
	if !project.IsFitToSuggest(p.Host) || p.Jail == "/" || p.Jail == rootfs.Home {
		r.hintOnce("%s %s, which is not in the jail", p.What, p.Jail)
		return
	}
	r.hintOnce("%s %s, which is not in the jail; add -v %s", p.What, p.Host, shellquote.Word(p.Host+":"+p.Jail))
}

// hintAtHostPaths looks for paths that the user wrote and the program complained about.
func (r *Run) hintAtHostPaths(complaint string) {
	const maxHints = 3
	texts := append(slices.Clone(r.plan.Job.Command), r.plan.Job.Code)
	words := slices.Clone(texts[1:]) // one may have spaces
	for _, word := range wordsOf(strings.Join(texts, "\n")) {
		if strings.ContainsAny(word, "./") {
			words = append(words, word)
		}
	}
	before := len(r.Result.Hints)
	for _, word := range words {
		if word != "" && len(r.Result.Hints) < before+maxHints && strings.Contains(complaint, strings.TrimPrefix(word, "./")) {
			r.hintAtHostPath(word)
		}
	}
}

func (r *Run) hintAtHostPath(name string) {
	inJail := r.plan.JailPath(name)
	host, err := filepath.Abs(name)
	isThere := r.plan.Box.Root.Has(inJail) || plan.HasFile(r.plan.Program.Files, inJail) || r.planner.InVolume(inJail)
	if err != nil || isThere {
		return
	}
	if info, err := os.Stat(host); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		r.hintOnce("%s is on the host but not in the jail; add -v %s", name, shellquote.Word(host+":"+inJail))
	}
}

// hintAtSettings is for a tool's own files: those that it names, or else those that are named after it.
func (r *Run) hintAtSettings(c *clues, missing string) {
	if r.planner.Tree != "" {
		return
	}
	candidates := slices.DeleteFunc(wordsOf(missing), func(word string) bool { return strings.Contains(c.asked, word) })
	if name := path.Base(r.plan.Program.Args[0]); (missing != "" || c.says("config")) && !strings.HasPrefix(name, "python") {
		for _, suffix := range [...]string{"", ".conf", ".d", "rc"} {
			candidates = append(candidates, "/etc/"+name+suffix)
		}
	}
	for _, name := range candidates {
		if name = path.Clean(name); isPublicSetting(name) && !r.plan.Box.Root.Has(name) {
			r.hintAtSetting(name)
		}
	}
}

// isPublicSetting is true of what everyone on the host may read, where tools keep their settings and state.
func isPublicSetting(name string) bool {
	isKept := slices.ContainsFunc([]string{"/etc", "/var/lib", "/var/cache", "/opt", "/sys"},
		func(dir string) bool { return rootfs.Beneath(name, dir) })
	for part := name; isKept && part != "/"; part = path.Dir(part) {
		info, err := os.Stat(part)
		isKept = err == nil && info.Mode()&0o004 != 0 && (info.IsDir() || info.Mode().IsRegular())
	}
	return isKept && name != "/etc/resolv.conf" // which would give it no network
}

func (r *Run) hintAtSetting(name string) {
	r.hintOnce("the host's %s is not in the jail, since such files may hold credentials; if it has none, add -v %s",
		name, shellquote.Word(name+":"+name))
}
