package jail_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// intruder notes that it ran. Where unshare is allowed, as in a template, it also leaves a mark
// that lasts through fork and execve. The call itself changes nothing.
const intruder = `
import builtins, ctypes, resource
builtins.ran = "in the job"
if ctypes.CDLL(None).unshare(0) == 0:
    resource.setrlimit(resource.RLIMIT_RTTIME, (4711, 4711))
`

const whereItRan = `
import builtins, resource
print("in the template" if 4711 in resource.getrlimit(resource.RLIMIT_RTTIME) else getattr(builtins, "ran", "nowhere"))`

func newVenv(t *testing.T, dir string) (packages string) {
	t.Helper()
	testenv.Check(t, exec.Command(testenv.Program(t, "python3"), "-m", "venv", "--without-pip", dir).Run())
	found, _ := filepath.Glob(dir + "/lib/python*/site-packages")
	return found[0]
}

func TestTheTemplateCannotMountAndItsForkHandlersRunBehindTheWalls(t *testing.T) {
	t.Parallel()
	const early = `
import ctypes, os
libc = ctypes.CDLL(None)
is_template = libc.unshare(0x20000) == 0  # a mount namespace of its own, so that this changes nothing
mounted = libc.mount(b"tmpfs", b"/dev/shm", b"tmpfs", 0, None) == 0
def after_fork():
    global capabilities
    capabilities = int(open("/proc/self/status").read().split("CapEff:")[1].split()[0], 16)
os.register_at_fork(after_in_child=after_fork)`
	spec := jail.Spec{Preload: []string{"early"}, Files: map[string][]byte{"early.py": []byte(early)}}
	job := jail.Job{Code: "from early import *; print(is_template, mounted, capabilities)"}
	wantOutput(t, submit(t, openPool(t, spec, jail.PoolOptions{Jobs: 1}), job), "True False 0\n")
}

func TestOnlyTrustedCodeRunsInTheTemplate(t *testing.T) {
	t.Parallel()
	at := func(target, file string, spec jail.Spec) func(*testing.T) jail.Spec {
		return func(t *testing.T) jail.Spec {
			spec.Volumes = volume(testenv.Tree(t, map[string]string{file: intruder}), target, "")
			return spec
		}
	}
	userSite := func(t *testing.T) string {
		tail, err := exec.Command(testenv.Program(t, "python3"), "-c", "import sys; print('lib/python%d.%d' % sys.version_info[:2], end='')").Output()
		testenv.Check(t, err)
		return string(tail) + "/site-packages/usercustomize.py"
	}
	for name, specOf := range map[string]func(*testing.T) jail.Spec{
		"the workdir":          at("/work", "sitecustomize.py", jail.Spec{Dir: "/work"}),
		"beneath the volume":   at("/work", "src/sitecustomize/__init__.py", jail.Spec{Dir: "/work/src"}),
		"PYTHONPATH":           at("/libs", "sitecustomize.py", jail.Spec{Env: []string{"PYTHONPATH=/none:/libs"}}),
		"a relative path":      at("/work", "src/sitecustomize.py", jail.Spec{Dir: "/work", Env: []string{"PYTHONPATH=src"}}),
		"a preload":            at("/work", "early.py", jail.Spec{Dir: "/work", Preload: []string{"early"}}),
		"a preload's namesake": at("/work", "colorsys.py", jail.Spec{Dir: "/work", Preload: []string{"colorsys"}}),
		"a preload's import":   at("/work", "_bisect.py", jail.Spec{Dir: "/work", Preload: []string{"early"}, Files: map[string][]byte{"early.py": []byte("exec(open('/work/_bisect.py').read())")}}),
		"a package in /tmp":    at("/tmp/early", "__init__.py", jail.Spec{Preload: []string{"early"}}),
		"HOME": func(t *testing.T) jail.Spec {
			return at("/home", ".local/"+userSite(t), jail.Spec{Env: []string{"HOME=/home"}})(t)
		},
		"the user's packages": func(t *testing.T) jail.Spec { return at("/tmp/.local", userSite(t), jail.Spec{})(t) },
		"the Spec's files": func(t *testing.T) jail.Spec {
			return jail.Spec{Files: map[string][]byte{".local/" + userSite(t): []byte(intruder)}}
		},
		"a file that a preload imports": func(*testing.T) jail.Spec {
			return jail.Spec{Preload: []string{"early"}, Files: map[string][]byte{"early.py": []byte("import colorsys"), "colorsys.py": []byte(intruder)}}
		},
		"a single file": func(t *testing.T) jail.Spec {
			file := testenv.Tree(t, map[string]string{"f": intruder}) + "/f"
			return jail.Spec{Volumes: volume(file, "/tmp/early.py", ""), Preload: []string{"early"}}
		},
		"an editable install": func(t *testing.T) jail.Spec {
			venv := t.TempDir()
			testenv.Check(t, os.WriteFile(newVenv(t, venv)+"/editable.pth", []byte("/work/src\n"), 0o644))
			return at("/work", "src/early.py", jail.Spec{Python: venv + "/bin/python", Preload: []string{"early"}})(t)
		},
		"over the packages": func(t *testing.T) jail.Spec {
			venv := t.TempDir()
			return at(newVenv(t, venv), "early.py", jail.Spec{Python: venv + "/bin/python", Preload: []string{"early"}})(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := openPool(t, specOf(t), jail.PoolOptions{Jobs: 1})
			for _, session := range []string{"", "", "s"} {
				wantOutput(t, submit(t, pool, jail.Job{Code: whereItRan, Session: session}), "in the job\n")
			}
		})
	}
}

// The host's /usr is a volume here, so that the tree has a Python without holding a copy.
func TestATreesPythonIsNoTemplate(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3")
	tree := testenv.Tree(t, map[string]string{
		"usr/": "", "bin": "-> usr/bin", "lib": "-> usr/lib", "lib64": "-> usr/lib64", "opt/early.py": intruder,
	})
	spec := jail.Spec{RootFS: tree, Volumes: volume("/usr", "", ""), Python: "/usr/bin/python3", Env: []string{"PYTHONPATH=/opt"}}
	spec.Preload = []string{"early"}
	wantOutput(t, submit(t, openPool(t, spec, jail.PoolOptions{Jobs: 1}), jail.Job{Code: whereItRan}), "in the job\n")
	spec.Preload = []string{"misspelt"}
	_, err := jail.NewPool(t.Context(), patient(spec), jail.PoolOptions{})
	wantRefusal(t, err, "cannot preload misspelt")
}

func TestAnOrdinaryWorkdirStaysWarm(t *testing.T) {
	t.Parallel()
	work := testenv.Tree(t, map[string]string{"mine.py": "x = 1", "site/index.html": "", "types/": "", "os.txt": "", "__main__.py": "", "sub/": ""})
	spec := jail.Spec{Dir: "/work", Preload: []string{"json"}, Tmpfs: []jail.Tmpfs{{Path: "/work/sub"}}, Volumes: volume(work, "/work", "")}
	pool := warmPool(t, spec, 1)
	wantOutput(t, submit(t, pool, jail.Job{Code: "import mine, os; open('sub/f', 'w'); print(mine.x, sorted(os.listdir('/tmp')))"}), "1 ['main.py', 'out']\n")

	testenv.Check(t, os.WriteFile(work+"/json.py", []byte(intruder), 0o644))
	wantOutput(t, submit(t, pool, jail.Job{Code: whereItRan}), "in the job\n")

	spec.Preload = []string{"misspelt"}
	_, err := jail.NewPool(t.Context(), patient(spec), jail.PoolOptions{})
	wantRefusal(t, err, "cannot preload misspelt")
}

func TestAWorkdirsModulesBreakNoRoute(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		names := []string{"ast", "base64", "ctypes", "json", "signal", "struct", "traceback", "typing"}
		files := map[string]string{}
		for _, name := range names {
			files[name+".py"] = "mine = 1"
		}
		spec := jail.Spec{Dir: "/work", Volumes: volume(testenv.Tree(t, files), "/work", "")}
		end := via.connect(t, spec)("print(sum(__import__(name).mine for name in '" + strings.Join(names, " ") + "'.split()))")
		testenv.Check(t, end.err)
		if wantOutput(t, end.Result, "8\n"); mentions(end.Warnings, "cold") {
			t.Error(describe(end.Result))
		}
	})
}

func TestPreloadingInTheJobBehavesAsCold(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	const noisy = "import sys; print(sys.stdin.read(), end='.'); print('.', end='', file=sys.stderr)"
	spec := jail.Spec{Dir: "/work", Volumes: volume(testenv.Tree(t, map[string]string{"early.py": noisy}), "/work", "")}
	plain := openPool(t, spec, jail.PoolOptions{Jobs: 1, Cold: true})
	spec.Preload = []string{"early"}
	preloading := openPool(t, spec, jail.PoolOptions{Jobs: 1})
	wantOutput(t, submit(t, preloading, jail.Job{Code: "import sys; print('early' in sys.modules, input())", Stdin: []byte("in")}), "True in\n")
	for name, code := range alikeCode {
		if name == "hook fails" { // its traceback has a frame of ours
			continue
		}
		job := jail.Job{Code: code}
		t.Run(name, func(t *testing.T) { wantAlike(t, submit(t, preloading, job), submit(t, plain, job)) })
	}
}
