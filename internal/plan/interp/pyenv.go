package interp

import (
	"cmp"
	"path/filepath"
	"strings"
)

func isPyenvShim(prog program) bool {
	return prog.isScript() && strings.Contains(prog.head, `pyenv" exec "$program"`) && filepath.IsAbs(pyenvRoot(prog))
}

// pyenvRoot returns the root written in a shim, which overrides the caller's PYENV_ROOT.
func pyenvRoot(shim program) string {
	return strings.Trim(setting(shim.head, "export PYENV_ROOT"), `"`)
}

// pyenvSelections follows PYENV_VERSION, then the nearest .python-version, then the global file.
func (r *resolver) pyenvSelections(shim program) ([]selection, error) {
	root := pyenvRoot(shim)
	s := selection{tool: "pyenv Python", origin: "PYENV_VERSION", store: root + "/versions"}
	s.versions = strings.FieldsFunc(r.caller.Getenv(s.origin), func(c rune) bool { return c == ':' })
	if len(s.versions) == 0 {
		workDir, err := r.workDir()
		if err != nil {
			return nil, err
		}
		s.origin = cmp.Or(nearestPythonVersion(r.caller.Getenv("PYENV_DIR")), nearestPythonVersion(workDir), root+"/version")
		text, _ := readConfig(s.origin)
		s.versions = parseVersionFile(text)
	}
	for i, version := range s.versions {
		if short, ok := strings.CutPrefix(version, "python-"); ok && s.installed(version) == "" {
			s.versions[i] = short
		}
	}
	return []selection{s}, nil
}

func nearestPythonVersion(start string) string {
	if !filepath.IsAbs(start) {
		return ""
	}
	for dir := range upward(filepath.Clean(start)) {
		path := filepath.Join(dir, ".python-version")
		if _, ok := readConfig(path); ok {
			return path
		}
	}
	return ""
}

// parseVersionFile returns the first word of each line that is not a comment.
func parseVersionFile(text string) (versions []string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			versions = append(versions, strings.Split(words[0], ":")...)
		}
	}
	return versions
}
