package jail_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

const killSelf = "\nimport os; os.kill(os.getpid(), 9)"

func TestWhatASnippetPrintedOutlastsAKill(t *testing.T) {
	const flood = "import time\nfor i in range(50000): print(i)\n"
	const threadPrintsDuringAFlush = `
import sys, threading
out = sys.stdout.buffer
def flush():
    del out.flush
    out.flush()
    t = threading.Timer(0, print, ["late"]); t.start(); t.join()
threading.Timer(9, int).start()
` + flood + `
out.flush = flush
time.sleep(0.5)
if out.flush is flush: flush()`
	var numbers strings.Builder
	for i := range 50000 {
		fmt.Fprintln(&numbers, i)
	}
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		spec := jail.Spec{Python: python}
		for _, pool := range []*jail.Pool{warmPool(t, spec, 1), openPool(t, spec, jail.PoolOptions{Jobs: 1, Cold: true})} {
			for code, want := range map[string]string{
				"print(1); print(2, end='')":                    "1\n2",
				"import sys; sys.stdout.buffer.write(b'raw')":   "raw",
				"for i in range(1000): print(i)":                numbers.String()[:strings.Index(numbers.String(), "\n1000\n")+1],
				threadPrintsDuringAFlush:                        numbers.String() + "late\n",
				flood + "time.sleep(0.5)":                       numbers.String(),
				flood + "time.sleep(0.5); print('end', end='')": numbers.String() + "end",
				"import threading, time\ndef f():\n    for i in range(50000): print(i)\n    time.sleep(0.5)\nt = threading.Thread(target=f); t.start(); t.join()": numbers.String(),
				"import os\nprint('a')\nif not os.fork(): print('b'); os._exit(0)\nos.wait(); print('c')":                                                         "a\nb\nc\n",
			} {
				if result := submit(t, pool, jail.Job{Code: code + killSelf}); result.Signal != "SIGKILL" || result.Stdout != want || result.Stderr != "" {
					t.Errorf("%s\nhas %d bytes of %d: %s", code, len(result.Stdout), len(want), describe(result))
				}
			}
		}
	})
}

func TestWhatASnippetPrintedOutlastsItsLimits(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20}})("print('step 1')\nb'x' * (300 << 20)\nimport time; time.sleep(1)")
		if result.Stdout != "step 1\n" || result.Status != jail.StatusOutOfMemory && result.EnforcedBy.Memory != "fallback" {
			t.Error(describe(result))
		}
	})
}

func TestAFloodOfOutputIsBuffered(t *testing.T) {
	probe := `
import time
writes = lambda: int(read("/proc/self/io").split("syscw:")[1].split()[0])
begun = time.monotonic()
for i in range(300000): print(i)
assert writes() < 6000 + 2500 * (time.monotonic() - begun), writes()`
	onEachRoute(t, func(t *testing.T, via route) {
		if !pathExists("/proc/self/io") {
			t.Skip("this kernel does not count writes")
		}
		result := via.open(t, jail.Spec{Limits: jail.Limits{MaxOutput: 4 << 20}})(probe)
		if wantEnd(t, result, jail.StatusExited, 0); strings.Count(result.Stdout, "\n") != 300000 {
			t.Error(describe(result))
		}
	}, gvisorRoute)
}

func TestLinesOfThreadsAndForksAreNotMixed(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Limits: jail.Limits{CPUs: 2}})(`
import multiprocessing
def work():
    for _ in range(300): print("a", "b")
workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
for worker in workers: worker.start()
work()
for worker in workers: worker.join()`)
		wantOutput(t, result, strings.Repeat("a b\n", 1200))
	})
}

func TestASnippetSeesNothingOfItsSupport(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"sitecustomize.py": "MARK = 1"})
	onEachRoute(t, func(t *testing.T, via route) {
		via.probe(t, jail.Spec{}, `assert "PYTHONPATH" not in os.environ and not any("gojail/snippet" in entry for entry in sys.path)`)
	})
	spec := jail.Spec{Env: []string{"PYTHONPATH=/lib2"}, Volumes: volume(dir, "/lib2", "")}
	coldRoute.probe(t, spec, `same((os.environ["PYTHONPATH"], sys.modules["sitecustomize"].MARK), ("/lib2", 1))`)
}

func fileNames(result jail.Result) (names []string) {
	for _, file := range result.Files {
		names = append(names, file.Path)
	}
	slices.Sort(names)
	return names
}

func TestEachShownPlotComesBack(t *testing.T) {
	const code = `
import matplotlib; matplotlib.use("Agg")
import matplotlib.pyplot as plt
plt.plot([0, 1]); plt.show(); plt.savefig("/tmp/out/again.png")
plt.bar([1], [1]); plt.pause(0.001); plt.show(); plt.close("all")
figure, _ = plt.subplots(); figure.show()
plt.plot([2, 1]); plt.close()`
	onEveryRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Python: pythonWith(t, "matplotlib"), Preload: []string{"matplotlib.pyplot"}})(code)
		wantOutput(t, result, "")
		if want := []string{"again.png", "figure-1.png", "figure-2.png", "figure-3.png"}; !slices.Equal(fileNames(result), want) || result.Stderr != "" {
			t.Fatalf("got %v: %s", fileNames(result), result.Stderr)
		}
		content := map[string]string{}
		for _, file := range result.Files {
			content[file.Path] = string(file.Content)
		}
		if content["again.png"] != content["figure-1.png"] || content["figure-1.png"] == content["figure-2.png"] {
			t.Error("a figure is blank, or holds another")
		}
	}, gvisorRoute, microvmRoute, shippedRoute)
}

func TestMagics(t *testing.T) {
	steps := []struct{ code, stdout, value string }{
		{"%matplotlib inline\n%config A.b = 1\nprint(0)\n!echo hello\n1 + 1", "0\nhello\n", "2"},
		{"word = 'x'\nfor i in 1, 2:\n    !echo {word}{i + 1} $word $HOME '$word' {1..2} ${word:-none}", "x2 x /tmp $word 1 2 none\nx3 x /tmp $word 1 2 none\n", ""},
		{"def f(local):\n    lines = !echo {local}; echo it\\'s\n    return lines\nf(5)", "", `['5', "it's"]`},
		{"!echo a b | awk '{print $2}' \\\n  | cat\n!exit 3\n_exit_code", "b\n", "3"},
		{"text = '''\n!echo no\n%time no\n'''\n!true\nrest = (7\n  %kept\n  != 0)\ntext, rest", "", `('\n!echo no\n%time no\n', True)`},
		{"%mkdir sub\n%cd sub\n%pwd", "/tmp/sub\n", "'/tmp/sub'"},
		{"%env A=b c\n!echo $A\n%env A", "env: A=b c\nb c\n", "'b c'"},
		{"%%writefile tool.py\nimport sys\nmade = sys.argv[1:]", "Writing tool.py\n", ""},
		{"%run tool.py a 'b c'\nmade", "", "['a', 'b c']"},
		{"\n%%bash\nfor i in 1 2; do echo $i; done", "1\n2\n", ""},
		{"%%capture seen\nprint('a')\n!echo b >&2", "", ""},
		{"seen.stdout, seen.stderr", "", `('a\n', 'b\n')`},
		{"%%capture\n%time timed = kept\n%timeit -n 1 -r 1 timed", "", ""},
		{"%cd -q /tmp\n%load_ext autoreload\n%autoreload 2\n!echo 'def f(): return 1' > edited.py\nfrom edited import f\nf(), timed", "/tmp\n", "(1, 42)"},
		{"!sleep 0.02; echo 'def f(): return 2' > edited.py", "", ""},
		{"f()", "", "2"},
		{"%reset -f\nonly = 1\n%who", "only\n", ""},
	}
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		session := openSession(t, jail.Spec{Python: python})
		for _, step := range steps {
			if result := submit(t, session, jail.Job{Code: step.code}); result.Stdout != step.stdout || result.Value != step.value || result.Stderr != "" {
				t.Errorf("%s\ngave %s", step.code, describe(result))
			}
		}
		for code, complaint := range map[string]string{
			"%nonesuch": "there is no %nonesuch here", "!true\n1 +": "line 2", "!true\n1 / 0": "line 2, in <module>\n    1 / 0", "%%sh\nexit 4": "exit status 4",
		} {
			if result := submit(t, session, jail.Job{Code: code}); result.ExitCode != 1 || !strings.Contains(result.Stderr, complaint) || strings.Count(result.Stderr, "Error") != 1 {
				t.Errorf("%s\ngave %s", code, describe(result))
			}
		}
	})
}

func TestDisplay(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		session := openSession(t, jail.Spec{Python: python})
		wantValue(t, session, `class Rich:
    def __repr__(self): return "rich"
    def _repr_png_(self): return b"\x89PNG", {}
    def _repr_html_(self): return "<b>é</b>"`, "")
		for _, step := range []struct{ code, stdout, files string }{
			{"display(42, Rich(), Rich)", "42\nrich\n<class '__main__.Rich'>\n", "display-1.png=\x89PNG display-2.html=<b>é</b> "},
			{"Rich()", "", "display-3.png=\x89PNG "},
			{"from IPython.display import display as show, HTML, Image\nshow(HTML('<i>'), Image('/tmp/out/display-1.png'))", "", "display-4.html=<i> display-5.png=\x89PNG "},
		} {
			result, files := submit(t, session, jail.Job{Code: step.code}), ""
			slices.SortFunc(result.Files, func(a, b jail.File) int { return strings.Compare(a.Path, b.Path) })
			for _, file := range result.Files {
				files += file.Path + "=" + string(file.Content) + " "
			}
			if result.ExitCode != 0 || !strings.HasPrefix(result.Stdout, step.stdout) || files != step.files {
				t.Errorf("%s\ngave %q and %s", step.code, files, describe(result))
			}
		}
	})
}

// wheel makes a package with a module and a script of that name.
func wheel(t *testing.T, name string) map[string][]byte {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for file, text := range map[string]string{
		".py":                           "def main(): print('from " + name + "')",
		"-1.dist-info/METADATA":         "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1\n",
		"-1.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"-1.dist-info/entry_points.txt": "[console_scripts]\n" + name + " = " + name + ":main\n",
		"-1.dist-info/RECORD":           "",
	} {
		member, err := archive.Create(name + file)
		testenv.Check(t, err)
		_, _ = member.Write([]byte(text))
	}
	testenv.Check(t, archive.Close())
	return map[string][]byte{name + "-1-py3-none-any.whl": content.Bytes()}
}

func TestASessionCanUseWhatItInstalls(t *testing.T) {
	t.Parallel()
	system, venv := pythonWith(t, "pip"), t.TempDir()
	testenv.Check(t, exec.Command(pythonWith(t, "ensurepip"), "-m", "venv", venv).Run())
	for name, python := range map[string]string{"system": system, "venv": venv + "/bin/python"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			session := openSession(t, jail.Spec{Python: python, Limits: jail.Limits{Timeout: time.Minute + testenv.Patience()}})
			wantValue(t, session, "try: import first\nexcept ImportError: pass", "")
			wantEnd(t, submit(t, session, jail.Job{Code: "%pip install -q first-*.whl", Files: wheel(t, "first")}), jail.StatusExited, 0)
			wantOutput(t, submit(t, session, jail.Job{Code: "import first; first.main()\n!first"}), "from first\nfrom first\n")
			const inOneStep = "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pip', 'install', '-q', 'second-1-py3-none-any.whl'])\nimport second; second.main()"
			wantOutput(t, submit(t, session, jail.Job{Code: inOneStep, Files: wheel(t, "second")}), "from second\n")
		})
	}
}
