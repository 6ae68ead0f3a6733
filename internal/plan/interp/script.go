package interp

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// maxInterpreters is the kernel's limit on scripts that interpret scripts.
const maxInterpreters = 4

// exposeInterpreters adds what the #! line of prog names. An interpreter that is
// missing is left for the jail to report: a volume may yet provide it.
func (r *resolver) exposeInterpreters(prog program) error {
	for range maxInterpreters {
		command := parseShebang(prog.head)
		if command == "" {
			break
		}
		var err error
		prog, err = r.find(command)
		if errors.Is(err, ErrNotFound) {
			break
		} else if err != nil {
			return err
		}
		// The script chose this file, not the caller, so it must not be some private script.
		if !prog.isNative() && !isSystem(prog.real) && managedVersion(filepath.Dir(prog.real)) == "" {
			break
		}
		installed := r.expose(prog)
		dir := filepath.Dir(prog.path)
		if !filepath.IsAbs(command) {
			r.putOnPath(dir, command)
			continue
		}
		if installed {
			r.addBinDir(dir)
		}
		if named, ok := inspect(command); ok && named.real != prog.real {
			r.replaceShim(command, prog.path)
		}
	}
	return nil
}

// putOnPath makes env, in the jail, find name in dir.
func (r *resolver) putOnPath(dir, name string) {
	dirs := r.result.BinDirs
	first := slices.IndexFunc(dirs, func(other string) bool { return exists(other + "/" + name) })
	if first < 0 || dirs[first] == dir {
		r.addBinDir(dir)
		return
	}
	r.result.BinDirs = slices.Insert(slices.DeleteFunc(dirs, func(other string) bool { return other == dir }), 0, dir)
}

// replaceShim puts a link to target where a #! line expects a shim.
func (r *resolver) replaceShim(shim, target string) {
	if dir, links, _ := trace(filepath.Dir(shim)); dir != "" {
		r.result.Links = append(append(r.result.Links, links...), Link{filepath.Join(dir, filepath.Base(shim)), target})
	}
}

// parseShebang returns the interpreter that a script asks for: an absolute path, a name
// for env to look up, or "".
func parseShebang(head string) string {
	line, ok := strings.CutPrefix(head, "#!")
	line, _, _ = strings.Cut(line, "\n")
	words := strings.FieldsFunc(line, func(c rune) bool { return c == ' ' || c == '\t' })
	if !ok || len(words) == 0 || !filepath.IsAbs(words[0]) {
		return ""
	}
	if words[0] != "/usr/bin/env" && words[0] != "/bin/env" {
		return words[0]
	}
	for i := 1; i < len(words); i++ {
		switch word := strings.TrimPrefix(words[i], "-S"); {
		case word == "-u" || word == "-C":
			i++ // these take a value
		case word == "" || word[0] == '-' || strings.Contains(word, "="):
		case filepath.IsAbs(word) || isPlainName(word):
			return word
		default:
			return ""
		}
	}
	return ""
}
