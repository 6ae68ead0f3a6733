package interp

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	maxShims    = 4  // managers that pass a command on to one another
	maxVersions = 32 // of one tool in one version file
)

// A selection is the versions of one tool that the caller has asked a manager for.
type selection struct {
	tool     string
	versions []string // in order of preference; untrusted
	origin   string   // the variable or file that chose them
	store    string   // the directory of installed versions
}

// pastShim returns the program that prog would run if it is a shim, and otherwise prog.
func (r *resolver) pastShim(prog program, passed []string) (program, error) {
	var selections []selection
	var err error
	switch {
	case isPyenvShim(prog):
		selections, err = r.pyenvSelections(prog)
	case isAsdfShim(prog):
		selections, err = r.asdfSelections(prog)
	case isMiseShim(prog):
		selections, err = r.miseSelections(prog)
	case isRustupProxy(prog):
		selections, err = r.rustupSelections()
	case isPixiTrampoline(prog):
		return r.pastTrampoline(prog)
	default:
		return prog, nil
	}
	if err != nil {
		return program{}, err
	}
	if len(passed) == maxShims {
		return program{}, fmt.Errorf("%q leads through more than %d shims: name the program by its full path",
			prog.path, maxShims)
	}
	return r.choose(prog.name(), selections, append(passed, prog.real))
}

// choose returns name from the first selected version that has it, or else from further along PATH.
func (r *resolver) choose(name string, selections []selection, passed []string) (program, error) {
	var missing error
	for _, s := range selections {
		if len(s.versions) > maxVersions {
			return program{}, fmt.Errorf("%q selects more than %d versions: shorten the list", s.origin, maxVersions)
		}
		for _, version := range s.versions {
			if version == "system" {
				if prog, err := r.search(name, passed); !errors.Is(err, ErrNotFound) {
					return prog, err
				}
				continue
			}
			dir := s.installed(version)
			if dir == "" && missing == nil {
				missing = s.notInstalled(version)
			}
			if prog, ok := programOf(dir, name); ok {
				r.shimDirs = append(r.shimDirs, filepath.Dir(prog.path))
				return prog, nil
			}
		}
	}
	if missing != nil {
		return program{}, missing
	}
	prog, err := r.search(name, passed)
	if err != nil && len(selections) > 0 {
		err = fmt.Errorf("%w in the %s that %q selects", err, selections[0].tool, selections[0].origin)
	}
	return prog, err
}

// programOf returns name from an installed version's directory.
func programOf(dir, name string) (program, bool) {
	if dir != "" {
		for _, bin := range [...]string{"bin", "go/bin", "."} {
			if prog, ok := inspect(filepath.Join(dir, bin, name)); ok {
				return prog, true
			}
		}
	}
	// Release archives often wrap their programs in one directory.
	for _, inner := range list(dir) {
		if strings.Contains(inner, "linux") {
			return programOf(filepath.Join(dir, inner), name)
		}
	}
	return program{}, false
}

// installed returns the directory of version, or of the newest release that it is a prefix of, or "".
func (s selection) installed(version string) string {
	// A path is allowed only as pyenv-virtualenv spells its environments.
	base, env, nested := strings.Cut(version, "/envs/")
	if !isPlainName(base) || nested && !isPlainName(env) {
		return ""
	}
	if dir := filepath.Join(s.store, version); exists(dir) {
		return dir
	}
	stem, threaded := cutFreeThreaded(version)
	matches := slices.DeleteFunc(list(s.store), func(name string) bool {
		name, nameThreaded := cutFreeThreaded(name)
		matches := version == "latest" || strings.HasPrefix(name, stem+".") || strings.HasPrefix(name, stem+"-")
		return !matches || nameThreaded != threaded || !isRelease(name)
	})
	if len(matches) == 0 {
		return ""
	}
	return filepath.Join(s.store, slices.MaxFunc(matches, compareVersions))
}

func (s selection) notInstalled(version string) error {
	// A version file may be a link to a secret, so only what looks like a version is repeated.
	shown := "version"
	if len(version) <= 32 && isPlainName(version) && !strings.ContainsAny(version, ":=") {
		shown = strconv.Quote(version)
	}
	return fmt.Errorf("the %s %s that %q selects is not installed: install it, or select one in %q",
		s.tool, shown, s.origin, s.store)
}

// cutFreeThreaded removes the "t" of a Python version such as 3.13t.
func cutFreeThreaded(version string) (string, bool) {
	if stem, ok := strings.CutSuffix(version, "t"); ok && stem != "" && isDigit(stem[len(stem)-1]) {
		return stem, true
	}
	return version, false
}

// isRelease excludes development builds, pre-releases and a manager's own hidden files.
func isRelease(version string) bool {
	stem := strings.TrimRight(version, "0123456789")
	suffixes := []string{"-dev", "-src", "-latest"}
	if stem != version {
		suffixes = []string{"a", "b", "rc"}
	}
	return version[0] != '.' &&
		!slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(stem, suffix) })
}

// compareVersions orders by each run of digits in turn, so that 3.9 precedes 3.10.
func compareVersions(a, b string) int {
	notDigit := func(c rune) bool { return c < '0' || c > '9' }
	return slices.CompareFunc(strings.FieldsFunc(a, notDigit), strings.FieldsFunc(b, notDigit), func(x, y string) int {
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
}

// isPlainName reports whether name can only be an entry of the directory that it is joined to.
func isPlainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// versionVariable returns the likes of ASDF_PYTHON_VERSION.
func versionVariable(manager, tool string) string {
	return manager + "_" + strings.ToUpper(strings.ReplaceAll(tool, "-", "_")) + "_VERSION"
}
