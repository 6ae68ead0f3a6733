package plan

import (
	"cmp"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/judge/pyjudge"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// planCode saves a job's code, and decides the command that compiles or runs it.
func (p *Planner) planCode(plan *Plan) (installation interp.Installation, err error) {
	job := &plan.Job
	language, err := p.Languages.Lookup(cmp.Or(job.Language, "python"))
	if err = cmp.Or(fault.InSpec(err), checkCode(job.Code)); err != nil {
		return installation, err
	}
	language = language.For(job.Code, func(yield func(string, []byte) bool) {
		_ = slices.ContainsFunc(job.Products, func(f sandbox.File) bool { return !yield(f.Path, f.Content) })
	})
	job.Language, plan.Language = language.Name, language
	command := language.Run
	if job.Stage == Compiling {
		command = language.Compile
	}
	words := slices.Concat([]string{p.pythonName()}, command.Args)
	if command.Programs != nil {
		words[0] = command.Programs[0]
	}
	if language.IsCompiled() || language.IsDefined {
		err = p.saveUnderOwnNames(plan, words)
	} else {
		p.saveScript(plan, words)
	}
	switch {
	case err != nil:
	case command.Programs == nil:
		installation, err = p.findPython()
	case plan.RunsProduct:
		installation, err = p.librariesOf(plan)
	default:
		words[0], installation, err = p.findFirst(command.Programs, plan)
	}
	if job.Link != nil {
		words = []string{words[0], "-c", pyjudge.Start(snippet.SupportDir, job.Stage == Testing, words[1])}
	}
	plan.Program.Args, plan.Program.Link = append(words, job.Args...), job.Link
	return installation, err
}

func checkCode(code string) error {
	if len(code) <= maxCode {
		return nil
	}
	return fault.Invalid("the code is over the limit of %s: pass data as a file or a volume", units.FormatSize(maxCode))
}

// stepName is for a session, where the usual name may be the user's own file.
func stepName() string { return ".step-" + strconv.FormatUint(rand.Uint64(), 36) }

// saveScript is for code that is one file, of any name: the last of the words.
func (p *Planner) saveScript(plan *Plan, words []string) {
	name := plan.Language.File
	if plan.workspace != nil {
		name = stepName() + path.Ext(name)
	} else if plan.Job.Link != nil {
		name = string(plan.Job.Stage) + ".py"
	}
	file := path.Join(rootfs.Home, name)
	for p.InVolume(file) || HasFile(plan.Program.Files, file) {
		file = path.Join(rootfs.Home, "_"+path.Base(file))
	}
	if plan.workspace != nil {
		plan.Scripts = []string{file}
	}
	plan.Program.Files = append(plan.Program.Files, sandbox.File{Path: file, Content: []byte(plan.Job.Code)})
	words[len(words)-1] = file
}

// saveUnderOwnNames is for code and products that a command knows by name. It makes those words absolute.
func (p *Planner) saveUnderOwnNames(plan *Plan, words []string) error {
	job, program, source := &plan.Job, &plan.Program, plan.Language.File
	dir := rootfs.Home
	if plan.workspace != nil {
		dir = path.Join(dir, stepName())
	}
	if file := path.Join(dir, source); p.InVolume(file) || HasFile(program.Files, file) {
		return fault.Invalid("%s is where %s code is saved: give that file another name", file, job.Language)
	}
	own := append(slices.Clone(job.Products), sandbox.File{Path: source, Content: []byte(job.Code)})
	isNamed := false
	for i, word := range words {
		isOwn := slices.ContainsFunc(own, func(f sandbox.File) bool { return f.Path == path.Clean(word) })
		if job.Stage != Compiling && (word == "." || isOwn && (i > 0 || strings.Contains(word, "/"))) {
			words[i], isNamed, plan.RunsProduct = path.Join(dir, word), true, plan.RunsProduct || i == 0
		}
	}
	if !isNamed { // such as a shell's script, which can find them only so
		program.Dir = dir
	}
	for _, file := range own {
		file.Path, file.Executable = path.Join(dir, file.Path), file.Executable || path.Join(dir, file.Path) == words[0]
		program.Files = append(slices.DeleteFunc(program.Files, func(f sandbox.File) bool { return f.Path == file.Path }), file)
		for name := file.Path; plan.workspace != nil && name != rootfs.Home; name = path.Dir(name) {
			plan.Scripts = append(plan.Scripts, name)
		}
	}
	return nil
}

// librariesOf shows a compiler that is not the system's to the program that it has linked.
func (p *Planner) librariesOf(plan *Plan) (installation interp.Installation, err error) {
	if slices.ContainsFunc(p.mounts, func(m rootfs.Mount) bool { return m.Target == rootfs.Home && m.NoExec }) {
		return installation, fault.Invalid("a %s program runs from %s: leave noexec out of its --tmpfs", plan.Job.Language, rootfs.Home)
	}
	if language := plan.Language; language.IsCompiled() && !language.IsStatic {
		_, installation, err = p.findFirst(language.Compile.Programs, plan)
	}
	installation.Path, installation.BinDirs = "", nil
	return installation, err
}

// findFirst takes a language's programs, which are the Spec's word and so may be paths on the host.
func (p *Planner) findFirst(names []string, plan *Plan) (name string, installation interp.Installation, err error) {
	for _, name := range names {
		if isRelative(name) {
			break
		}
		if installation, err = p.find(name, plan, true); installation.Path != "" || err != nil {
			return name, installation, err
		}
	}
	return names[0], installation, nil
}

// isRelative is true of a path that can only mean something in the jail.
func isRelative(program string) bool { return strings.Contains(program, "/") && !path.IsAbs(program) }
