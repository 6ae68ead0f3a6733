package jail_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// makePackages writes, without a network, wheels for uv and a conda channel for pixi.
const makePackages = `
import io, json, tarfile, zipfile
for name in "extra", "needed", "unrelated":
    with zipfile.ZipFile(f"wheels/{name}-1-py3-none-any.whl", "w") as wheel:
        info = f"{name}-1.dist-info/"
        wheel.writestr(name + ".py", f"def main(): print('{name}')")
        wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(info + "RECORD", "")
index = dict(name="tool", version="1", build="0", build_number=0, depends=[], subdir="noarch", noarch="generic")
files = {"bin/tool": '#!/bin/sh\ncd "${0%/*}/.." && cat share/answer && ls ../..', "share/answer": "42\n"}
files |= {"info/index.json": json.dumps(index), "info/files": "\n".join(files)}
with tarfile.open("channel/noarch/tool-1-0.tar.bz2", "w:bz2") as package:
    for path, text in files.items():
        entry = tarfile.TarInfo(path)
        entry.size, entry.mode = len(text), 0o755
        package.addfile(entry, io.BytesIO(text.encode()))
json.dump({"packages": {"tool-1-0.tar.bz2": index}}, open("channel/noarch/repodata.json", "w"))
`

// A managerHome is a directory with packages, in which a package manager keeps all that it has.
type managerHome struct {
	t   *testing.T
	dir string
}

func newManagerHome(t *testing.T) managerHome {
	h := managerHome{t, testenv.Tree(t, map[string]string{
		"wheels/": "", "channel/noarch/": "", "it's é/": "", "cache": "-> it's é",
		"project/pyproject.toml": "[project]\nname = 'p'\nversion = '1'\ndependencies = ['needed']\n",
	})}
	h.run(".", testenv.Program(t, "/usr/bin/python3"), "-c", makePackages)
	return h
}

func (h managerHome) run(dir string, command ...string) {
	h.t.Helper()
	h.runWith(os.Environ(), dir, command...)
}

func (h managerHome) runWith(env []string, dir string, command ...string) string {
	h.t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = filepath.Join(h.dir, dir)
	cmd.Env = append(env, "UV_OFFLINE=1", "UV_NO_INDEX=1", "UV_NO_CONFIG=1", "UV_PYTHON=/usr/bin/python3",
		"UV_FIND_LINKS="+h.dir+"/wheels", "UV_CACHE_DIR="+h.dir+"/cache", "UV_TOOL_DIR="+h.dir+"/tools",
		"PIXI_HOME="+h.dir+"/pixi", "PIXI_CACHE_DIR="+h.dir+"/cache")
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%.200q: %v: %s", command, err, output)
	}
	return string(output)
}

func TestUvRunWith(t *testing.T) {
	if testenv.IsChild(t) {
		probeUvLayers(t)
		return
	}
	t.Parallel()
	mustShip(t) // for the child
	uv, child := testenv.Program(t, "uv"), testenv.Child(t)
	self := fmt.Sprintf("/proc/%d/exe", os.Getpid())
	for _, mode := range []string{"hardlink", "symlink"} {
		h := newManagerHome(t)
		h.run(".", uv, "run", "--with", "unrelated", "true")
		command := append([]string{uv, "run", "--link-mode", mode, "--with", "extra", self}, child.Args[1:]...)
		if output := h.runWith(child.Env, "project", command...); !strings.Contains(output, "--- PASS: "+t.Name()+" ") {
			t.Errorf("%s: %s", mode, output)
		}
	}
}

func probeUvLayers(t *testing.T) {
	cache := os.Getenv("UV_CACHE_DIR")
	code := fmt.Sprintf(`
import extra, needed, glob
same(subprocess.check_output("extra; needed", shell=True, text=True), "extra\nneeded\n")
same(os.listdir(%q), [".venv"])
same(glob.glob(%q + "/**/unrelated*", recursive=True), [])
`, filepath.Dir(cache)+"/project", cache)
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{})
	result, err := pool.Run(t.Context(), jail.Job{Session: "s", Code: probePrelude + code + "print('held')"})
	mustHaveRun(t, err)
	wantOutput(t, result, "held\n")
	wantOutput(t, mustRun(t, jail.Spec{Command: []string{"extra"}}), "extra\n")
	probeEachRoute(t, jail.Spec{}, code)
}

func TestUvVenvOfLinks(t *testing.T) {
	t.Setenv("UV_LINK_MODE", "symlink")
	h := newManagerHome(t)
	h.run("project", testenv.Program(t, "uv"), "sync")
	coldRoute.probe(t, jail.Spec{Python: h.dir + "/project/.venv/bin/python"}, "import needed")
}

func TestPixiGlobalInstall(t *testing.T) {
	t.Parallel()
	h := newManagerHome(t)
	h.run(".", testenv.Program(t, "pixi"), "global", "install", "--channel", "file://"+h.dir+"/channel",
		"--expose", "renamed=tool", "tool")
	testenv.Check(t, os.Symlink("pixi/bin/renamed", h.dir+"/link"))
	for _, command := range []string{"/pixi/bin/renamed", "/link"} {
		wantOutput(t, mustRun(t, jail.Spec{Command: []string{h.dir + command}}), "42\nenvs\n")
	}
}
