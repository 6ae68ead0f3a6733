package jail_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// A job is to behave as the same program would with no jail.

func TestRecursionGoesAsDeepAsWithNoJail(t *testing.T) {
	const depth = "import sys\ndef f(n):\n    try: return f(n + 1)\n    except RecursionError: return n\nprint(f(0))\n"
	const ownLimit = depth + "print(sys.getrecursionlimit()); sys.setrecursionlimit(2000); print(f(0))"
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		preloading := jail.Spec{Python: python, Preload: []string{"json"}, Env: []string{"HOME=/work"}, Volumes: volume(t.TempDir(), "/work", "")}
		for code, pool := range map[string]*jail.Pool{
			ownLimit: warmPool(t, jail.Spec{Python: python}, 1), depth: openPool(t, preloading, jail.PoolOptions{Jobs: 1}),
		} {
			want, err := exec.Command(python, testenv.Tree(t, map[string]string{"main.py": code})+"/main.py").Output()
			testenv.Check(t, err)
			wantOutput(t, submit(t, pool, jail.Job{Code: code}), string(want))
		}
	})
}

const measureStdin = `import mmap, os, sys
print(os.read(0, os.fstat(0).st_size), sys.stdin.seek(1), sys.stdin.readline(), sys.stdin.name, open("/dev/stdin").read())
print(mmap.mmap(0, 0, prot=mmap.PROT_READ)[:2])
try: os.pwrite(0, b"x", 0)
except OSError: print("sealed")`

func TestStdinIsAFileWithASize(t *testing.T) {
	t.Parallel()
	const want = "b'12345' 1 2345 <stdin> 12345\nb'12'\nsealed\n"
	for name, options := range map[string]jail.PoolOptions{"warm": {Jobs: 1}, "cold": {Jobs: 1, Cold: true}} {
		t.Run(name, func(t *testing.T) {
			wantOutput(t, submit(t, openPool(t, jail.Spec{}, options), jail.Job{Code: measureStdin, Stdin: []byte("12345")}), want)
		})
	}
	t.Run("the rest of the caller's file", func(t *testing.T) {
		file, err := os.Open(testenv.Tree(t, map[string]string{"in": "012345"}) + "/in")
		testenv.Check(t, err)
		defer file.Close()
		_, _ = file.Seek(1, io.SeekStart)
		wantOutput(t, mustRun(t, jail.Spec{Code: measureStdin, Stdin: file}), want)
	})
	t.Run("gvisor", func(t *testing.T) {
		spec := jail.Spec{Code: "import os; print(os.read(0, os.fstat(0).st_size))", Stdin: strings.NewReader("12345")}
		wantOutput(t, mustRun(t, underGVisor(t, spec)), "b'12345'\n")
	})
	t.Run("too large a file is streamed", func(t *testing.T) {
		file, err := os.Create(t.TempDir() + "/sparse")
		testenv.Check(t, err)
		defer file.Close()
		testenv.Check(t, file.Truncate(1<<40))
		wantOutput(t, mustRun(t, jail.Spec{Command: shell("test -p /dev/stdin; head -c 3 | wc -c"), Stdin: file}), "3\n")
	})
	t.Run("one that overstates its size", func(t *testing.T) {
		file, err := os.Open("/sys/devices/system/cpu/possible")
		testenv.Check(t, err)
		defer file.Close()
		wantOutput(t, mustRun(t, jail.Spec{Command: []string{"cat"}, Stdin: file}), testenv.Content(t, file.Name()))
	})
}

func TestJavaScriptImportsFromTheWorkdir(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	dir := testenv.Tree(t, map[string]string{
		"node_modules/seven/index.js": "module.exports = 7", "own.js": "module.exports = 1", "own.mjs": "export default 2",
		"node_modules/modern/package.json": `{"type": "module", "exports": "./a.js"}`, "node_modules/modern/a.js": "export default 8",
	})
	testenv.Program(t, "node")
	for code, want := range map[string]string{
		"console.log(require('seven'), require('./own'), require('./given'), require.main === module)": "7 1 3 true\n",
		"import a from 'modern'; import b from './own.mjs'; console.log(a, await b)":                   "8 2\n",
	} {
		files := map[string][]byte{"given.js": []byte("module.exports = 3")}
		wantOutput(t, mustRun(t, jail.Spec{Code: code, Language: "js", Dir: "/work", Volumes: volume(dir, "/work", ""), Files: files}), want)
	}
}

func TestStackLimit(t *testing.T) {
	if ownLimit(t, unix.RLIMIT_STACK).Max < 1<<30 {
		t.Skip("the hard limit on the stack is low")
	}
	probeEveryRoute(t, jail.Spec{Stack: jail.Ulimit{Soft: 64 << 20, Hard: 128 << 20}},
		"import resource; same(resource.getrlimit(resource.RLIMIT_STACK), (64 << 20, 128 << 20))")
	for stack, complaint := range map[jail.Ulimit]string{{Soft: 8192}: "number of bytes", {Soft: -1, Hard: 1 << 20}: "above its hard"} {
		_, err := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, Stack: stack})
		_ = wantError[*jail.SpecError](t, err, complaint)
	}
}

func TestAStackAboveTheCallersHardLimitIsHadOrRefused(t *testing.T) {
	if !testenv.InChild(t, nil) {
		return
	}
	testenv.Check(t, unix.Setrlimit(unix.RLIMIT_STACK, &unix.Rlimit{Cur: 4 << 20, Max: 4 << 20}))
	result, err := jail.Run(t.Context(), patient(jail.Spec{Command: shell("ulimit -s"), Stack: jail.Ulimit{Soft: 16 << 20}}))
	if mayRaise := unix.Setrlimit(unix.RLIMIT_STACK, &unix.Rlimit{Cur: 4 << 20, Max: 5 << 20}) == nil; mayRaise {
		wantOutput(t, result, "16384\n")
	} else {
		_ = wantError[*jail.SpecError](t, err, "ulimit -Hs")
	}
}

func TestProgramsReadTheJailsOwnSize(t *testing.T) {
	const probe = `
same([read("/sys/fs/cgroup/" + name) for name in ("memory.max", "memory/memory.limit_in_bytes", "cpu.max", "cpu/cpu.cfs_quota_us")],
     [f"{%[1]d << 20}\n", f"{%[1]d << 20}\n", "%[2]d 100000\n", "%[2]d\n"])
same(read("/proc/meminfo").split()[:3], ["MemTotal:", f"{%[1]d << 10}", "kB"])
for _, controllers, path in (line.split(":", 2) for line in read("/proc/self/cgroup").splitlines()):
    if controllers in ("memory", "") and "gojail-" in path:
        same(read(f"/sys/fs/cgroup/{controllers}{path}/memory.max"), f"{%[1]d << 20}\n")
for name in "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/new", "/proc/meminfo":
    refused((EROFS, EACCES), open, name, "w")
`
	spec := jail.Spec{Limits: jail.Limits{Memory: 200 << 20, CPUs: 0.9}}
	probeEveryRoute(t, spec, fmt.Sprintf(probe, 200, 90000))
	for name, pool := range map[string]*jail.Pool{"warm": warmPool(t, spec, 1), "cold": openPool(t, spec, jail.PoolOptions{Jobs: 1, Cold: true})} {
		seeds := map[string]bool{}
		for i, mebibytes := range []int64{100, 200, 99, 150} {
			job := jail.Job{Code: probePrelude + fmt.Sprintf(probe, mebibytes, 80000) + "print(hash('seed'))", Limits: jail.Limits{Memory: mebibytes << 20, CPUs: 0.8}}
			if i == 3 {
				job.Session = "s"
			}
			result := submit(t, pool, job)
			wantEnd(t, result, jail.StatusExited, 0)
			seeds[result.Stdout] = true
		}
		if name == "warm" && len(seeds) != 2 {
			t.Errorf("a job that tightened its limits started cold: %v", seeds)
		}
	}
}

// The mask's source is opened before the root is entered, where a link would lead to the host's files.
func TestAVolumeCannotSupplyTheMemoryInformation(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(testenv.Tree(t, map[string]string{"secret": "canary"}), "secret")
	dir := testenv.Tree(t, map[string]string{"fs/cgroup/.meminfo": "-> " + secret})
	result := mustRun(t, jail.Spec{Command: []string{"cat", "/proc/meminfo"}, Volumes: volume(dir, "/sys", "")})
	if !strings.HasPrefix(result.Stdout, "MemTotal") {
		t.Error(describe(result))
	}
}
