package jail_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/toolcache"
	"github.com/gojail/gojail/jail"
)

// Each prints twice the number that it reads.
var doublers = map[string]struct{ compiler, code, broken string }{
	"c":   {"gcc", "#include <math.h>\n#include <stdio.h>\nint main() { double n; scanf(\"%lf\", &n); printf(\"%.0f\\n\", cbrt(8 * n * n * n)); }", "int main( {"},
	"cpp": {"g++", "#include <bits/stdc++.h>\n#include <bits/stdc++.h>\nint main() { int n; std::cin >> n; std::cout << 2 * n << '\\n'; }", "int main( {"},
	"go":  {"go", "package main\nimport \"fmt\"\nfunc main() { var n int; fmt.Scan(&n); fmt.Println(2 * n) }", "package library"},
	"java": {"javac", "package a.b;\n// public class Decoy\nclass Start { public static void main(String[] x) { Twice.go(); } }\n" +
		"public final class Twice { static void go() { System.out.println(2 * new java.util.Scanner(System.in).nextInt()); } }", "class {"},
	"rust":       {"rustc", "fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s).unwrap(); println!(\"{}\", 2 * s.trim().parse::<i32>().unwrap()); }", "fn main( {"},
	"typescript": {"node", "import { readFileSync } from 'fs';\nconst n: number = Number(readFileSync(0, 'utf8'));\nconsole.log(2 * n);", "let x: = ;"},
}

var doubled = []jail.Case{{Stdin: []byte("4\n"), Expected: []byte("8")}, {Stdin: []byte("21\n"), Expected: []byte("42")}}

func compiling(spec jail.Spec) jail.Spec {
	spec.Limits.CompileTimeout = 3 * testenv.Patience()
	return spec
}

func TestCompiledLanguages(t *testing.T) {
	t.Parallel()
	for language, sample := range doublers {
		t.Run(language, func(t *testing.T) {
			if t.Parallel(); language != "c" {
				testenv.Heavy(t)
			}
			testenv.Program(t, sample.compiler)
			pool := openPool(t, compiling(jail.Spec{}), jail.PoolOptions{Jobs: 1})
			result, err := pool.Run(t.Context(), jail.Job{Language: language, Code: sample.broken, Cases: doubled})
			if errors.Is(err, jail.ErrNotFound) {
				testenv.Missing(t, result.Message)
			}
			if result.Status != jail.StatusCompileError || result.Verdict != jail.VerdictCompileError || err != nil ||
				result.ExitCode == 0 || result.ExitCode != result.Compile.ExitCode || result.Stderr == "" || len(result.Cases) != 2 {
				t.Errorf("want a compile error, got %s", describe(result))
			}
			result = submit(t, pool, jail.Job{Language: language, Code: sample.code, Cases: doubled, Dir: "/usr"})
			if wantVerdict(t, result, jail.VerdictAccepted); *result.Passed != 2 || !result.Compile.Succeeded() {
				t.Errorf("got %s", describe(result))
			}
			wantOutput(t, submit(t, pool, jail.Job{Language: language, Code: sample.code, Stdin: []byte("5\n"), Session: "s"}), "10\n")
			wantOutput(t, submit(t, pool, jail.Job{Command: []string{"ls", "-A"}, Session: "s"}), "out\n")
		})
	}
}

func TestCompiledCodeRunsAlone(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc")
	var out strings.Builder
	spec := compiling(jail.Spec{
		Reply: "```c\n#include \"twice.h\"\n```\nBuild it:\n```sh\ngcc a.c\n```", Stdin: strings.NewReader("2"), Stdout: &out,
		Files: map[string][]byte{"twice.h": []byte(doublers["c"].code)},
	})
	if result := mustWait(t, mustStart(t, spec)); out.String() != "4\n" || result.Compile == nil {
		t.Errorf("it printed %q: %s", out.String(), describe(result))
	}
	spec.Files = nil
	wantEnd(t, mustWait(t, mustStart(t, spec)), jail.StatusCompileError, 1)
}

func TestCompiledCodeUnderGVisor(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc")
	spec := underGVisor(t, compiling(jail.Spec{Language: "c", Code: doublers["c"].code, Cases: doubled[:1]}))
	wantVerdict(t, mustRun(t, spec), jail.VerdictAccepted)
}

// script defines a language whose code is its own compiler, and writes the program.
var script = jail.Language{Name: "Script", File: "make.sh", Compile: []string{"sh", "make.sh"}, Run: []string{"sh", "made"}}

func TestCompilerHasItsOwnJail(t *testing.T) {
	t.Parallel()
	spec := compiling(jail.Spec{Languages: []jail.Language{script}, Network: jail.Network{AllowHosts: []string{"example.org"}}})
	spec.Limits.Memory, spec.Limits.CompileMemory = 64<<20, 128<<20
	pool := openPool(t, spec, jail.PoolOptions{Jobs: 1})
	const look = "cat /sys/fs/cgroup/memory.max; echo ${HTTP_PROXY:+network}"
	result := submit(t, pool, jail.Job{Language: "script", Code: look + "; touch .hidden; echo '" + look + "; ls -A' > made"})
	wantOutput(t, *result.Compile, "134217728\n\n")
	wantOutput(t, result, "67108864\nnetwork\nmade\nmake.sh\nout\n")

	result = submit(t, pool, jail.Job{Language: "script", Code: "sleep 30", Limits: jail.Limits{CompileTimeout: 50 * time.Millisecond}})
	wantEnd(t, result, jail.StatusCompileError, 124)
	wantHint(t, result, "compile-timeout")
	result = submit(t, pool, jail.Job{Language: "script", Code: "truncate -s 65M made"})
	wantEnd(t, result, jail.StatusCompileError, 1)
	wantHint(t, result, "--tmpfs")
	_, err := pool.Run(t.Context(), jail.Job{Language: "script", Code: ":", Limits: jail.Limits{CompileMemory: 129 << 20}})
	_ = wantError[*jail.SpecError](t, err, "--compile-memory")
	_, err = pool.Run(t.Context(), jail.Job{Language: "script", Code: ":", Files: map[string][]byte{"make.sh": nil}})
	_ = wantError[*jail.SpecError](t, err, "another name")
}

func TestAProgramThatCannotBeExecutedIsAtFault(t *testing.T) {
	t.Parallel()
	binary := script
	binary.Run = []string{"./made"}
	spec := compiling(jail.Spec{Languages: []jail.Language{binary}, Language: "script", Code: "echo junk > made", Cases: doubled})
	wantVerdict(t, mustRun(t, spec), jail.VerdictRuntimeError)
	spec.Tmpfs = []jail.Tmpfs{{Path: "/tmp", NoExec: true}}
	if result, _ := jail.Run(t.Context(), spec); result.Verdict != jail.VerdictInconclusive || !strings.Contains(result.Message, "noexec") {
		t.Errorf("got %s", describe(result))
	}
}

func TestDefinedLanguages(t *testing.T) {
	t.Parallel()
	outside := testenv.Tree(t, map[string]string{"shout": "#!/bin/sh\ntr a-z A-Z < \"$1\""})
	testenv.Check(t, os.Chmod(outside+"/shout", 0o755))
	pool := openPool(t, jail.Spec{Languages: []jail.Language{
		{Name: "shout", File: "main.loud", Run: []string{outside + "/shout", "main.loud"}},
		{Name: "bash", File: "x.sh", Run: []string{"/bin/sh", "-c", "cat x.sh"}},
	}}, jail.PoolOptions{Jobs: 1})
	for _, session := range []string{"", "s"} {
		wantOutput(t, submit(t, pool, jail.Job{Reply: "```loud\nhey\n```", Dir: "/usr", Session: session}), "HEY\n")
		wantOutput(t, submit(t, pool, jail.Job{Language: "zsh", Code: "replaced", Dir: "/usr", Session: session}), "replaced")
	}
	for says, language := range map[string]jail.Language{
		"--python": {Name: "py", File: "a", Run: []string{"a"}}, "file": {Name: "a", File: "../a", Run: []string{"a"}},
		"run": {Name: "a", File: "a"}, "one word": {File: "a", Run: []string{"a"}},
	} {
		_, err := jail.Run(t.Context(), jail.Spec{Code: "1", Languages: []jail.Language{language}})
		_ = wantError[*jail.SpecError](t, err, says)
	}
}

func TestAToolchainThatIsMissingOrBrokenIsNotTheProgramsFault(t *testing.T) {
	t.Parallel()
	bin := testenv.Tree(t, map[string]string{"gcc": "#!/bin/sh\necho cannot find crt1.o >&2; exit 1"})
	testenv.Check(t, os.Chmod(bin+"/gcc", 0o755))
	for language, says := range map[string][]string{"c": {"crt1.o", "apt install gcc"}, "cpp": {"g++", "apt install g++"}} {
		result, err := jail.Run(t.Context(), compiling(jail.Spec{
			Language: language, Code: "int main() {}", Cases: doubled, Volumes: volume(bin, "/own", jail.ReadOnly), Env: []string{"PATH=/own"},
		}))
		_ = wantError[error](t, err, says...)
		if result.Status != jail.StatusError || result.Verdict != jail.VerdictInconclusive {
			t.Errorf("got %s", describe(result))
		}
	}
}

func TestWallCachesAreOutOfReach(t *testing.T) {
	t.Parallel()
	store := string(toolcache.Own())
	if err := toolcache.Own().Prepare(); err != nil {
		t.Skip(err)
	}
	mark := "mark" + uniqueSeconds()
	defer os.Remove(filepath.Join(store, mark))
	result := mustRun(t, jail.Spec{
		Command: shell(fmt.Sprintf("cd /v/%s; touch %s 2>/dev/null || echo held", filepath.Base(store), mark)),
		Volumes: volume(filepath.Dir(store), "/v", jail.ReadWrite),
	})
	t.Log(testenv.Reached)
	wantOutput(t, result, "held\n")
	_, err := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, Volumes: volume(store, "/v", jail.ReadWrite)})
	_ = wantError[*jail.SpecError](t, err, "caches")
}

func TestBuildsStartFromACopyOfGosCache(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	testenv.Program(t, "go")
	project := testenv.Tree(t, map[string]string{"go.mod": "module a\ngo 1.19\n", "a.go": doublers["go"].code})
	spec := jail.Spec{Preset: "build", Dir: "/w", Volumes: volume(project, "/w", jail.CopyOnWrite), Limits: jail.Limits{Timeout: 10 * time.Minute}}
	pool := openPool(t, spec, jail.PoolOptions{Jobs: 1})
	compiled := func(job jail.Job) []string {
		job.Command = []string{"go", "build", "-v", "-o", "/w/a"}
		result := submit(t, pool, job)
		if wantEnd(t, result, jail.StatusExited, 0); !slices.Equal(result.Changes, []jail.Change{{Path: "/w/a", Kind: "added"}}) {
			t.Errorf("want only the volume's changes, got %s", describe(result))
		}
		return strings.Fields(result.Stderr)
	}
	for _, job := range []jail.Job{{}, {}, {Session: "s"}} {
		if packages := compiled(job); !slices.Equal(packages, []string{"a"}) {
			t.Errorf("Go has compiled %v", packages)
		}
	}
	if packages := compiled(jail.Job{Session: "fork", Fork: "s"}); len(packages) > 0 {
		t.Errorf("in a fork, Go has compiled %v again", packages)
	}
	spec.Command, spec.Volumes, spec.Dir = []string{"go", "version"}, nil, ""
	_, err := jail.ExplainOCI(spec)
	testenv.Check(t, err)
}
