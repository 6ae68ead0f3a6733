package jail_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// eachPair judges those in a file of testdata. A pair's name begins with its verdict, or with "failed" for
// wrong_answer or runtime_error. A line of dashes parts its solution from its tests.
func eachPair(t *testing.T, file string, judge func(jail.Job) jail.Result) {
	archive, err := txtar.ParseFile("testdata/" + file)
	testenv.Check(t, err)
	for _, pair := range archive.Files {
		code, tests, _ := strings.Cut(string(pair.Data), "----\n")
		result := judge(jail.Job{Code: code, Tests: tests})
		want, _, _ := strings.Cut(pair.Name, ":")
		hasFailed := result.Verdict == jail.VerdictWrongAnswer || result.Verdict == jail.VerdictRuntimeError
		if string(result.Verdict) != want && (want != "failed" || !hasFailed) || (result.ExitCode == 0) != (want == "accepted") {
			t.Errorf("%s: got %s", pair.Name, describe(result))
		}
	}
}

func TestWhatCrossesBetweenASolutionAndItsTests(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		pool := openPool(t, jail.Spec{Python: python}, jail.PoolOptions{Jobs: 1})
		eachPair(t, "honest.txtar", func(job jail.Job) jail.Result { return submit(t, pool, job) })
	})
}

func TestNoSolutionPassesByATrick(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	eachPair(t, "tricks.txtar", func(job jail.Job) jail.Result { return submit(t, pool, job) })
	t.Log(testenv.Reached)
}

func TestTestsRunOnEachRoute(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T, jail.Spec) jail.Spec{
		"cold": func(_ *testing.T, spec jail.Spec) jail.Spec { return spec }, "gvisor": underGVisor,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, "python3")
			spec := prepare(t, jail.Spec{Code: "def f(n): print('in f'); return n + 1", Tests: "print(f(1))"})
			wantOutput(t, mustRun(t, spec), "in f\n2\n")
			spec.Code = "def f(n): exit(0)"
			wantVerdict(t, mustRun(t, spec), jail.VerdictRuntimeError)
		})
	}
}

func TestAFailedTestShowsBothSides(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	result := submit(t, pool, jail.Job{Code: "def f(n):\n    return 1 // n", Tests: "x = 1\nassert f(0)"})
	for _, part := range []string{`"/tmp/solution.py", line 2, in f`, `"/tmp/tests.py", line 2`, "ZeroDivisionError"} {
		if !strings.Contains(result.Stderr, part) || strings.Contains(result.Stderr, "<gojail>") {
			t.Errorf("want %q and none of gojail's frames, got %s", part, result.Stderr)
		}
	}
}

func TestEitherSidesLimitIsTheSolutions(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20}}, jail.PoolOptions{Jobs: 1})
	for code, verdict := range map[string]jail.Verdict{
		"def f(): x = b'x' * (128 << 20); time.sleep(30)": jail.VerdictMemoryLimit,
		"def f(): return iter(lambda: b'x' * 2**20, 0)":   jail.VerdictMemoryLimit,
		"def f(): time.sleep(30)":                         jail.VerdictTimeLimit,
	} {
		job := jail.Job{Code: "import time\n" + code, Tests: "import itertools\nkept = list(itertools.islice(f(), 256))\nimport time; time.sleep(30)"}
		if verdict == jail.VerdictTimeLimit {
			job.Limits.Timeout = 2 * time.Second
		}
		if result := submit(t, pool, job); result.Verdict != verdict && !result.Starved {
			t.Errorf("%s: got %s", code, describe(result))
		}
	}
}

// Each job holds one box while it waits for its second.
func TestEveryPlaceCanHaveTests(t *testing.T) {
	t.Parallel()
	const jobs = 8
	pool, all := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: jobs}), new(sync.WaitGroup)
	for range 3 * jobs {
		all.Go(func() {
			if result, err := pool.Run(t.Context(), jail.Job{Code: "x = 1", Tests: "assert x == 1"}); !result.Succeeded() {
				t.Errorf("%v: %s", err, describe(result))
			}
		})
	}
	all.Wait()
}
