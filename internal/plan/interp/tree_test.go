package interp

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A tree is a made-up host. In its paths and texts, "@" stands for its root.
type tree struct {
	t    *testing.T
	root string
}

// files maps a path to its content: "-> target" makes a link, and native or a #! line a program.
type files map[string]string

const native = "\x7fELF"

func newTree(t *testing.T, layers ...files) tree {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	host := tree{t, root}
	for _, layer := range append([]files{{"home/.ssh/key": "secret", "home/work/notes": ""}}, layers...) {
		for name, content := range layer {
			host.write(name, host.expand(content))
		}
	}
	return host
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h tree) expand(s string) string { return strings.ReplaceAll(s, "@", h.root) }

func (h tree) write(name, content string) {
	path := filepath.Join(h.root, name)
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(h.t, os.RemoveAll(path))
	switch target, isLink := strings.CutPrefix(content, "-> "); {
	case isLink:
		must(h.t, os.Symlink(target, path))
	case content == native || strings.HasPrefix(content, "#!"):
		must(h.t, os.WriteFile(path, []byte(content), 0o700))
	default:
		must(h.t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// resolve runs in @/home/work, with variables given as NAME=value, and checks what every result promises.
func (h tree) resolve(command string, env ...string) (Installation, error) {
	h.t.Helper()
	r := resolver{optDir: h.root + "/opt", caller: Caller{Dir: h.root + "/home/work", Getenv: func(name string) string {
		for _, entry := range append(env, "HOME=@/home") {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return h.expand(value)
			}
		}
		return ""
	}}}
	in, err := r.resolve(h.expand(command))
	if err != nil {
		return in, err
	}
	covering := func(path string) int {
		return len(slices.DeleteFunc(slices.Clone(in.Binds), func(bind string) bool { return !within(path, bind) }))
	}
	linkFree := func(path string) bool { resolved, _ := filepath.EvalSymlinks(path); return resolved == path }
	for _, bind := range in.Binds {
		if !linkFree(bind) || covering(bind) != 1 || isSystem(bind) {
			h.t.Errorf("bad bind %s in %+v", bind, in)
		}
	}
	for _, link := range in.Links {
		if !linkFree(filepath.Dir(link.Path)) || covering(link.Path) != 0 || isSystem(link.Path) {
			h.t.Errorf("bad link %s in %+v", link, in)
		}
	}
	return in, nil
}

// python makes an installation of Python 3.12.
func python(prefix string) files {
	return files{
		prefix + "/bin/python3.12":       native,
		prefix + "/bin/python":           "-> python3.12",
		prefix + "/lib/python3.12/os.py": "",
	}
}

// venv makes a virtual environment whose python has the given content.
func venv(dir, home, python string) files {
	return files{
		dir + "/pyvenv.cfg":                        "home = " + home + "\nversion = 3.12.1\n",
		dir + "/bin/python":                        python,
		dir + "/lib/python3.12/site-packages/a.py": "",
		dir + "/lib64":                             "-> lib",
	}
}

const site = "/lib/python3.12/site-packages/"

// uvVenv makes a virtual environment of @/py, as uv does.
func uvVenv(dir string) files {
	all := venv(dir, "@/py/bin", "-> @/py/bin/python")
	all[dir+"/pyvenv.cfg"] += "uv = 0.12.0\n"
	return all
}

// overlay makes the environment that `uv run --with` puts over others.
func overlay(dir string, layers ...string) files {
	all := uvVenv(dir)
	all[dir+"/pyvenv.cfg"] += "extends-environment = " + layers[0] + "\n"
	for _, layer := range layers {
		all[dir+site+"_uv_ephemeral_overlay.pth"] += `site.addsitedir("` + filepath.Clean(layer+site) + `"); `
	}
	return all
}
