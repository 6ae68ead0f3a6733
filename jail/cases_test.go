package jail_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func wantVerdict(t *testing.T, result jail.Result, verdict jail.Verdict) {
	t.Helper()
	if result.Verdict != verdict || result.Succeeded() != (verdict == jail.VerdictAccepted) {
		t.Fatalf("want %s, got %s", verdict, describe(result))
	}
}

func expecting(outputs ...string) (cases []jail.Case) {
	for i, output := range outputs {
		cases = append(cases, jail.Case{Stdin: fmt.Appendln(nil, i), Expected: []byte(output)})
	}
	return cases
}

func verdictsOf(result jail.Result) (verdicts string) {
	for _, c := range result.Cases {
		verdicts += " " + string(c.Verdict)
	}
	return strings.TrimSpace(verdicts)
}

func TestEachFailureOfACaseHasItsVerdict(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20, MaxOutput: 1024}}, jail.PoolOptions{})
	for _, c := range []struct {
		verdict jail.Verdict
		job     jail.Job
	}{
		{jail.VerdictAccepted, jail.Job{Code: "import sys; print(' 7 '); print('x' * 9999, file=sys.stderr)"}},
		{jail.VerdictAccepted, jail.Job{Command: []string{"echo", "7"}}},
		{jail.VerdictAccepted, jail.Job{Reply: "```py\nprint(6)\n```\nNo:\n```py\nprint(7)\n```", Block: "last"}},
		{jail.VerdictWrongAnswer, jail.Job{Code: "import os; os._exit(0)"}},
		{jail.VerdictRuntimeError, jail.Job{Code: "print(7); exit(3)"}},
		{jail.VerdictRuntimeError, jail.Job{Code: "import os; print(7); os.abort()"}},
		{jail.VerdictTimeLimit, jail.Job{Command: shell("echo 7; exec sleep 30"), Limits: jail.Limits{Timeout: 100 * time.Millisecond}}},
		{jail.VerdictTimeLimit, jail.Job{Code: "for _ in range(10**9): pass", Limits: jail.Limits{CPUTime: 100 * time.Millisecond}}},
		{jail.VerdictMemoryLimit, jail.Job{Code: "import time; x = b'x' * (128 << 20); time.sleep(30)"}},
		{jail.VerdictMemoryLimit, jail.Job{Code: "bytearray(1 << 60)"}},
		{jail.VerdictOutputLimit, jail.Job{Code: "print(7, ' ' * 9999, 8)"}},
		{jail.VerdictCompileError, jail.Job{Reply: "<think>I give up.</think>"}},
		{jail.VerdictCompileError, jail.Job{Block: "all"}},
		{jail.VerdictInconclusive, jail.Job{Command: []string{"no-such-program"}}},
		{jail.VerdictInconclusive, jail.Job{Code: "print(7)", Language: "cobol"}},
	} {
		c.job.Cases = expecting("7")
		if result, _ := pool.Run(t.Context(), c.job); result.Verdict != c.verdict || result.Passed == nil || len(result.Cases) != 1 {
			t.Errorf("%+v: want %s, got %s", c.job, c.verdict, describe(result))
		}
	}
}

func TestAJobStandsForItsFirstFailure(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	job := jail.Job{Code: "n = input(); print(n); open('out/n', 'x').write(n)", Cases: expecting("0", "no", "2", "no")}
	job.Cases[1].Name = "second"
	result := submit(t, pool, job)
	if verdictsOf(result) != "accepted wrong_answer accepted wrong_answer" || *result.Passed != 2 || result.RunID != result.Cases[1].RunID ||
		string(result.Files[0].Content) != "1" || result.Message != `case second: token 1 is "1", where "no" is expected` {
		t.Errorf("got %s", describe(result))
	}
	job.StopOnFailure = true
	if result = submit(t, pool, job); verdictsOf(result) != "accepted wrong_answer skipped skipped" || *result.Passed != 1 {
		t.Errorf("got %s", describe(result))
	}
	job.Cases = expecting("0", "1")
	wantOutput(t, submit(t, pool, job), "1\n")
}

func TestCasesKeepABoundedOutput(t *testing.T) {
	t.Parallel()
	output := bytes.Repeat([]byte("y\n"), 1<<19)
	cases := append(slices.Repeat([]jail.Case{{Expected: output}}, 20), jail.Case{})
	result := mustRun(t, jail.Spec{Command: shell("yes | head -c 1M"), Cases: cases})
	if last := result.Cases[19]; *result.Passed != 20 || len(result.Stdout) != len(output) || len(last.Stdout) > 1024 || !last.StdoutTruncated {
		t.Errorf("%d passed; the job has %d bytes, and a late case %d", *result.Passed, len(result.Stdout), len(last.Stdout))
	}
}

func TestCheckers(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc")
	pool := openPool(t, compiling(jail.Spec{}), jail.PoolOptions{Jobs: 1})
	const reads = "import sys\nassert [open(name).read() for name in sys.argv[1:]] == ['0\\n', 'out\\n', 'answer']\n"
	for checker, verdict := range map[jail.Checker]jail.Verdict{
		{Code: reads}: jail.VerdictAccepted, {Code: reads + "sys.exit('too low')"}: jail.VerdictWrongAnswer,
		{Code: "exit(2)"}: jail.VerdictWrongAnswer, {Code: "exit(3)"}: jail.VerdictInconclusive,
		{Code: "def ("}: jail.VerdictInconclusive, {Code: "import no_such_module"}: jail.VerdictInconclusive,
		{Code: "import sys; eval(open(sys.argv[2]).read() + '(')"}:            jail.VerdictWrongAnswer,
		{Code: "int main(int n, char **a) { return n != 4; }", Language: "c"}: jail.VerdictAccepted,
		{Code: "int main( {", Language: "c"}:                                  jail.VerdictInconclusive,
	} {
		for range 2 {
			job := jail.Job{Code: "import os; assert not os.path.exists('.case'); print('out')", Cases: expecting("answer"), Checker: &checker}
			if result, _ := pool.Run(t.Context(), job); result.Verdict != verdict {
				t.Errorf("%v: want %s, got %s", checker, verdict, describe(result))
			}
		}
	}
	// A failure that is the program's settles what one that is not leaves open.
	undecided := &jail.Checker{Code: "import sys; sys.exit(int(open(sys.argv[3]).read()))"}
	wantVerdict(t, submit(t, pool, jail.Job{Code: "pass", Cases: expecting("3", "1", "0"), Checker: undecided}), jail.VerdictWrongAnswer)
}

func TestWhatCannotBeJudgedIsRefused(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	one := expecting("")
	for says, job := range map[string]jail.Job{
		"at least one": {Cases: []jail.Case{}}, "the limit is 4096": {Cases: make([]jail.Case, 4097)},
		"two jobs": {Cases: one, Tests: "1"}, "are for cases": {Compare: "exact"}, "own stdin": {Cases: one, Stdin: []byte("1")},
		"float:1e-6": {Cases: one, Compare: "float"}, "--max-output": {Cases: expecting(strings.Repeat("x", 1<<20+1))},
		"not in a session": {Cases: one, Session: "s"}, "are Python": {Tests: "1", Language: "js"},
		"no code": {Cases: one, Checker: &jail.Checker{}}, "unknown language": {Cases: one, Checker: &jail.Checker{Code: "1", Language: "x"}},
		"one of the three": {Reply: "1"},
	} {
		job.Code = "pass"
		result, err := pool.Run(t.Context(), job)
		if _ = wantError[*jail.SpecError](t, err, says); (job.Cases != nil || job.Tests != "") != (result.Verdict == jail.VerdictInconclusive) {
			t.Errorf("%s: got %s", says, describe(result))
		}
	}
	_, err := jail.Run(t.Context(), jail.Spec{Code: "1", Tests: "1", Volumes: volume(t.TempDir(), "/w", jail.ReadWrite)})
	_ = wantError[*jail.SpecError](t, err, "rw volume")
}

func TestACanceledJobIsInconclusive(t *testing.T) {
	t.Parallel()
	pool, seconds := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1}), uniqueSeconds()
	code := "import os; os.execvp('sleep', ['sleep', '" + seconds + "'])"
	for _, job := range []jail.Job{{Code: code, Cases: expecting("", "")}, {Code: code, Tests: "pass"}} {
		ctx, cancel := context.WithCancel(t.Context())
		process, err := pool.Start(ctx, job)
		testenv.Check(t, err)
		awaitSleeper(t, seconds)
		cancel()
		result, err := process.Wait()
		if wantVerdict(t, result, jail.VerdictInconclusive); result.Status != jail.StatusCanceled || err == nil || processesWith(seconds) != nil {
			t.Errorf("got %v, %s", err, describe(result))
		}
	}
}

func TestOwnQuotaEarnsNoPardon(t *testing.T) {
	t.Parallel()
	const spin = "ulimit -t 5; while :; do :; done"
	result := mustRun(t, jail.Spec{
		Command: shell("for i in 1 2 3 4; do (" + spin + ") & done; " + spin), Cases: expecting(""),
		Limits: jail.Limits{CPUs: 0.02, Timeout: time.Second},
	})
	if t.Log(testenv.Reached); result.EnforcedBy.CPU == "none" {
		t.Skip("there is no quota here")
	}
	wantVerdict(t, result, jail.VerdictTimeLimit)
}

// On a host that is busy for real they may earn one, so the best of several counts.
func TestManyShortSleepsEarnNoPardon(t *testing.T) {
	testenv.Program(t, "python3")
	const code = "import os, time\nfor _ in range(4): os.fork()\nfor _ in range(10**4): time.sleep(0.001)"
	spec := jail.Spec{Code: code, Cases: expecting(""), Limits: jail.Limits{Timeout: time.Second}}
	testenv.Eventually(t, "a time limit", func() bool { return mustRun(t, spec).Verdict == jail.VerdictTimeLimit })
}

func TestEachRunOfAJobIsAdmittedAndRecorded(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "opa")
	dir := testenv.Tree(t, map[string]string{"p.rego": "package gojail\nimport rego.v1\n" +
		"allow if input.stage != \"compile\"\nallow if input.limits.memory_bytes <= 512 * 1024 * 1024\n"})
	log := filepath.Join(dir, "audit.jsonl")
	pool := openPool(t, jail.Spec{Languages: []jail.Language{script}, Audit: log, Policy: dir + "/p.rego"}, jail.PoolOptions{Jobs: 1})
	job := jail.Job{ID: 7, Language: "script", Code: "touch made", Cases: expecting("the answer"), Checker: &jail.Checker{Code: "pass"}}
	if result, _ := pool.Run(t.Context(), job); result.Status != jail.StatusDenied || result.Verdict != jail.VerdictInconclusive {
		t.Errorf("got %s", describe(result))
	}
	job.ID, job.Limits.CompileMemory = "a\x1b\"", 512<<20
	wantVerdict(t, submit(t, pool, job), jail.VerdictAccepted)
	var starts []string
	for line := range strings.Lines(testenv.Content(t, log)) {
		var record struct {
			Event, Stage string
			ID           json.RawMessage
		}
		if testenv.Check(t, json.Unmarshal([]byte(line), &record)); record.Event == "start" {
			starts = append(starts, string(record.ID)+" "+record.Stage)
		}
	}
	if want := []string{"7 compile", `"a\u001b\"" compile`, `"a\u001b\"" case`, `"a\u001b\"" checker`}; !slices.Equal(starts, want) {
		t.Errorf("the log has %q", starts)
	}
}
