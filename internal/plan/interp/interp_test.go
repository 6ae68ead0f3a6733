package interp

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestExposure(t *testing.T) {
	base := python("py")
	cache := files{"cache/CACHEDIR.TAG": "", "cache/archive-v0/1/a.dist-info/METADATA": "",
		"cache/archive-v0/2/a.py": ""}
	linked := func(name, wheel string) files {
		metadata := name + ".dist-info/METADATA"
		return files{"v" + site + metadata: "-> " + wheel + "/" + metadata}
	}
	node := files{"nvm/v20/bin/node": native, "nvm/v20/include/node/node.h": "", "nvm/v20/bin/npm": "-> ../lib/node_modules/npm/cli.js",
		"nvm/v20/lib/node_modules/npm/cli.js": "#!/usr/bin/env node\n"}
	for _, c := range []struct {
		name, command, path, env string
		layers                   []files
		binds, links, binDirs    string // separated by spaces
	}{
		{name: "lone program", command: "@/x/bin/tool", layers: []files{{"x/bin/tool": native, "x/lib/a": ""}}, binds: "x/bin/tool"},
		{name: "lone program on PATH", command: "tool", path: "@/x", layers: []files{{"x/tool": native}}, binds: "x/tool", binDirs: "x"},
		{name: "prefix", command: "python", path: "@/none:@/py/bin", layers: []files{base}, binds: "py", binDirs: "py/bin"},
		{name: "uv", command: "python", path: "@/home/.local/bin",
			layers: []files{python("uv/3.12.1"), {"uv/3.12": "-> 3.12.1", "home/.local/bin/python": "-> ../../../uv/3.12/bin/python"}},
			binds:  "uv/3.12.1", links: "home/.local/bin/python uv/3.12", binDirs: "home/.local/bin"},
		{name: "dots after a link", command: "down/../tool", layers: []files{{"x/y/a": "", "x/tool": native, "home/work/down": "-> @/x/y"}}, binds: "x/tool"},
		{name: "conda", command: "@/c/bin/R", layers: []files{{"c/bin/R": native, "c/conda-meta/history": ""}}, binds: "c", binDirs: "c/bin"},
		{name: "nvm", command: "npm", path: "@/nvm/v20/bin", layers: []files{node}, binds: "nvm/v20", binDirs: "nvm/v20/bin"},
		{name: "env prefers the caller's PATH", command: "@/nvm/v20/bin/npm", path: "@/x", layers: []files{node, {"x/node": native}},
			binds: "nvm/v20 x/node", binDirs: "x nvm/v20/bin"},
		{name: "project's node_modules", command: "node_modules/.bin/tsc", path: "@/nvm/v20/bin",
			layers: []files{node, {"home/work/node_modules/.bin/tsc": "-> ../ts/tsc", "home/work/node_modules/ts/tsc": "#!/usr/bin/env -S A=1 node -x\n"}},
			binds:  "home/work/node_modules nvm/v20", binDirs: "nvm/v20/bin"},
		{name: "JDK", command: "@/opt/java/bin/java", layers: []files{{"opt/java": "-> jdk", "opt/jdk/bin/java": native, "opt/jdk/lib/jvm.cfg": ""}},
			binds: "opt/jdk", links: "opt/java", binDirs: "opt/java/bin"},
		{name: "unknown package", command: "@/opt/a/bin/a", layers: []files{{"opt/a/bin/a": native, "opt/a/lib/a.so": "", "opt/a/etc/key": "", "opt/a/share": "-> @/home"}},
			binds: "opt/a/bin opt/a/lib", links: "opt/a/share", binDirs: "opt/a/bin"},
		{name: "venv", command: "@/v/bin/python", layers: []files{base, venv("v", "@/py/bin", "-> @/py/bin/python")}, binds: "py v", binDirs: "v/bin"},
		{name: "venv of copies", command: "@/v/bin/python", layers: []files{base, venv("v", "@/py/bin", native)}, binds: "py v", binDirs: "v/bin"},
		{name: "venv of a venv", command: "@/w/bin/python",
			layers: []files{base, venv("v", "@/py/bin", "-> @/py/bin/python"), venv("w", "@/v/bin", "-> @/v/bin/python")},
			binds:  "py w", links: "v/bin/python", binDirs: "w/bin"},
		{name: "copies of copies", command: "@/w/bin/python", layers: []files{base, venv("v", "@/py/bin", native), venv("w", "@/v/bin", native)},
			binds: "py v/bin/python w", binDirs: "w/bin"},
		{name: "pipx", command: "@/x/black", layers: []files{base, venv("v", "@/py/bin", native), {"v/bin/black": "#!/bin/sh\n", "x/black": "-> @/v/bin/black"}},
			binds: "py v", links: "x/black"},
		{name: "script", command: "./run", layers: []files{base, {"home/work/run": "#! @/py/bin/python -u\n"}}, binds: "home/work/run py", binDirs: "py/bin"},
		{name: "script of a shim", command: "./run", layers: []files{pyenv("3.12.1"), {"home/work/run": "#!@/pyenv/shims/python\n", "pyenv/version": "3.12"}},
			binds: "home/work/run pyenv/versions/3.12.1", links: "pyenv/shims/python", binDirs: "pyenv/versions/3.12.1/bin"},

		{name: "venv in the working directory", command: "bin/python", layers: []files{base, venv("home/work", "@/py/bin", native), {"home/work/lib/app.py": ""}},
			binds: "home/work/bin/python home/work/lib/python3.12 home/work/pyvenv.cfg py", links: "home/work/lib64", binDirs: "home/work/bin"},
		{name: "venv in a project", command: "@/v/bin/python", layers: []files{base, venv("v", "@/py/bin", native), {"v/.env": ""}},
			binds: "py v/bin/python v/lib/python3.12 v/pyvenv.cfg", links: "v/lib64", binDirs: "v/bin"},
		{name: "venv with other files", command: "@/v/bin/python", layers: []files{base, venv("v", "@/py/bin", native), {"v/data": ""}},
			binds: "py v/bin v/lib/python3.12 v/pyvenv.cfg", links: "v/lib64", binDirs: "v/bin"},
		{name: "forged home", command: "@/v/bin/python", layers: []files{venv("v", "@/home/bin", native), {"home/bin/python": "#!/bin/sh\nsecret"}},
			binds: "v", binDirs: "v/bin"},
		{name: "venv that is its own home", command: "@/v/bin/python", layers: []files{venv("v", "@/v/bin", native)}, binds: "v", binDirs: "v/bin"},
		{name: "venv with a link to secrets", command: "@/v/bin/python", layers: []files{{"v/pyvenv.cfg": "", "v/bin/python": native, "v/.git": "", "v/lib": "-> @/home/.ssh"}},
			binds: "v/bin/python v/pyvenv.cfg", links: "v/lib", binDirs: "v/bin"},
		{name: "script of a private script", command: "./run", layers: []files{{"home/work/run": "#!@/home/deploy\n", "home/deploy": "#!/bin/sh\nsecret"}}, binds: "home/work/run"},
		{name: "uv's overlay", command: "python", path: "@/o/bin:@/with/bin:@/link/bin:@/v/bin",
			layers: []files{base, overlay("o", "@/with", "@/link", "@/o"),
				uvVenv("with"), uvVenv("real"), uvVenv("v"), {"link": "-> real"}},
			binds: "o py real with", links: "link", binDirs: "o/bin with/bin link/bin"},
		{name: "overlay of an overlay", command: "python", path: "@/o/bin:@/p/bin:@/v/bin",
			layers: []files{base, overlay("o", "@/p"), overlay("p", "@/v"), uvVenv("v")},
			binds:  "o p py v", binDirs: "o/bin p/bin v/bin"},
		{name: "forged overlay", command: "python", path: "@/o/bin:@/home/bin:home/bin",
			layers: []files{base, overlay("o", "@/v", "@/home", "home", "@/home/.ssh", ""), uvVenv("v"),
				{"home/bin/a": "", "home" + site + "a.py": ""}},
			binds: "o py", binDirs: "o/bin"},
		{name: "uv's links to its cache", command: "@/v/bin/python", env: "UV_LINK_MODE=symlink",
			layers: []files{base, uvVenv("v"), cache, linked("a", "@/cache/archive-v0/1")},
			binds:  "cache/archive-v0/1 py v", binDirs: "v/bin"},
		{name: "forged links to a cache", command: "@/v/bin/python", env: "UV_LINK_MODE=symlink",
			layers: []files{base, uvVenv("v"), cache, linked("a", "@/v/share/archive-v0/alias"),
				linked("b", "@/cache/archive-v0/1"), linked("c", "@/home"), linked("d", "@/home/archive-v0/1"),
				{"v/share/archive-v0/alias": "-> @/cache/archive-v0/1",
					"home/c.dist-info/METADATA": "", "home/archive-v0/1/d.dist-info/METADATA": ""}},
			binds: "py v", binDirs: "v/bin"},
		{name: "Python in ~/.local", command: "@/home/.local/bin/python", layers: []files{python("home/.local"), {"home/.local/lib/libpython3.12.so": "", "home/.local/lib/other": ""}},
			binds: "home/.local/bin/python3.12 home/.local/lib/libpython3.12.so home/.local/lib/python3.12", links: "home/.local/bin/python"},
		{name: "prefix above the home", command: "@/bin/python3.12", layers: []files{python(".")}, binds: "bin/python3.12 lib/python3.12"},
		{name: "cargo's credentials", command: "@/home/.cargo/bin/rg", layers: []files{{"home/.cargo/bin/rg": native, "home/.cargo/lib/rustlib/a": ""}}, binds: "home/.cargo/bin/rg"},
	} {
		t.Run(c.name, func(t *testing.T) {
			host := newTree(t, c.layers...)
			in, err := host.resolve(c.command, "PATH="+c.path, c.env)
			must(t, err)
			var links []string
			for _, link := range in.Links {
				links = append(links, link.Path)
			}
			short := func(paths []string) string { return strings.ReplaceAll(strings.Join(paths, " "), host.root+"/", "") }
			got, want := [...]string{short(in.Binds), short(links), short(in.BinDirs)}, [...]string{c.binds, c.links, c.binDirs}
			if got != want {
				t.Errorf("binds, links and PATH:\n got %q\nwant %q", got, want)
			}
		})
	}
}

func TestOverlaysOfEachUvRelease(t *testing.T) {
	got := parseOverlay(`import site; site.addsitedir("/é\\"); ` +
		`site.addsitedir(__import__("os").fsdecode(b"/\xc3\xa9\'\"")); site.addsitedir(x)`)
	if want := []string{`/é\`, `/é'"`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNotFound(t *testing.T) {
	host := newTree(t, files{"home/work/tool": native, "home/work/key": "-> ../.ssh/key", "home/work/loop": "-> loop"})
	t.Chdir(host.root + "/home/work")
	for _, command := range []string{"", ".", "tool", "./key", "./loop", "./tool/", "./tool/../tool", "@/home", "/dev/null", "/proc/self/exe", "./a\x00"} {
		if in, err := host.resolve(command, "PATH=:.:../work"); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q gave %+v, %v", command, in, err)
		}
	}
}

func TestSystemProgramsNeedNothing(t *testing.T) {
	in, err := Resolve("/bin/sh", Caller{})
	if err != nil || in.Path != "/bin/sh" || len(in.Binds)+len(in.Links)+len(in.BinDirs) > 0 {
		t.Errorf("got %+v, %v", in, err)
	}
}

// The real Python, through whatever shim this machine has, is asked which files it runs from.
func TestRealPython(t *testing.T) {
	dir := t.TempDir()
	commands := []string{testenv.Program(t, "python3")}
	for _, option := range []string{"--symlinks", "--copies", "--system-site-packages"} {
		must(t, exec.Command(commands[0], "-m", "venv", "--without-pip", option, filepath.Join(dir, option)).Run())
		commands = append(commands, filepath.Join(dir, option, "bin/python"))
	}
	for _, command := range commands {
		out, err := exec.Command(command, "-c", `import os, sys; print(sys.executable, os.__file__, sys.prefix, sep="\n")`).Output()
		must(t, err)
		needed := strings.Split(strings.TrimSpace(string(out)), "\n")
		in, err := Resolve(command, Caller{Getenv: os.Getenv})
		if err != nil || in.Path != needed[0] {
			t.Errorf("%s is %s; got %+v, %v", command, needed[0], in, err)
		}
		for _, path := range needed {
			path, _ = filepath.EvalSymlinks(path)
			if !isSystem(path) && !slices.ContainsFunc(in.Binds, func(bind string) bool { return within(path, bind) }) {
				t.Errorf("%s needs %s; got %+v", command, path, in)
			}
		}
	}
}

func FuzzShebang(f *testing.F) {
	for _, seed := range []string{"#!/bin/sh", "#! /usr/bin/env -S -u A B=1 node -x\n", "#!/usr/bin/env ../x", "#!x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, head string) {
		if got := parseShebang(head); got != "" && (!strings.Contains(head, got) || !filepath.IsAbs(got) && !isPlainName(got)) {
			t.Errorf("parseShebang(%q) = %q", head, got)
		}
	})
}

func BenchmarkResolve(b *testing.B) {
	for _, command := range []string{"/usr/bin/true", "python3"} {
		b.Run(filepath.Base(command), func(b *testing.B) {
			for b.Loop() {
				if _, err := Resolve(command, Caller{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
