package jail_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// openSession returns a session that has the variable kept.
func openSession(t *testing.T, spec jail.Spec) *jail.Session {
	t.Helper()
	testenv.Program(t, "python3")
	session, err := jail.NewSession(t.Context(), patient(spec))
	testenv.Check(t, err)
	t.Cleanup(session.Close)
	wantValue(t, session, "kept = 42", "")
	return session
}

func wantValue(t *testing.T, session runner, code, value string) {
	t.Helper()
	result := submit(t, session, jail.Job{Code: code})
	if result.Status != jail.StatusExited || result.ExitCode != 0 || result.Value != value || result.SessionLost {
		t.Fatalf("%s: want the value %q, got %s", code, value, describe(result))
	}
}

func wantStateKept(t *testing.T, session runner, after jail.Result) {
	t.Helper()
	if after.SessionLost {
		t.Fatalf("the session was lost: %s", describe(after))
	}
	wantValue(t, session, "kept", "42")
}

func wantStateLost(t *testing.T, session runner, after jail.Result) {
	t.Helper()
	if !after.SessionLost {
		t.Fatalf("want session_lost, got %s", describe(after))
	}
	wantValue(t, session, "'kept' in globals()", "False")
}

func TestSessionIsANotebook(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		session := openSession(t, jail.Spec{Python: python})
		for _, step := range [][2]string{
			{"kept + 1", "43"},
			{"_ + 1", "44"},
			{"kept;", ""},
			{"kept  # and so on;", "42"},
			{"None", ""},
			{"", ""},
			{"# only a comment", ""},
			{"\ufeff'é'\r\n", "'é'"},
			{"if kept:\n    kept", ""},
			{"def double(n): return 2 * n\ndouble(\n  kept)", "84"},
			{"__name__", "'__main__'"},
			{"import inspect; inspect.getsource(double)", `'def double(n): return 2 * n\n'`},
			{"import pickle; pickle.loads(pickle.dumps(double))(1)", "2"},
			{"import multiprocessing\nwith multiprocessing.Pool(1) as p: r = p.map(double, [1])\nr", "[2]"},
			{"import asyncio; await asyncio.sleep(0, 'awaited')", "'awaited'"},
			{"asyncio.run(asyncio.sleep(0, 'ran'))", "'ran'"},
			{"open('mine.py', 'w').write('x = 7')", "5"},
			{"import mine; mine.x", "7"},
			{"import os; sorted(set(os.listdir()) - {'__pycache__'})", "['mine.py', 'out']"},
			{"class Odd:\n def __repr__(self): return 'a\\nb'\nOdd()", "a\nb"},
		} {
			t.Run(step[0], func(t *testing.T) { wantValue(t, session, step[0], step[1]) })
		}
	})
}

func TestSessionOutlivesFailedSteps(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		session := openSession(t, jail.Spec{Python: python})
		wantValue(t, session, "import os, sys\ndef broken():\n    return 1 / 0", "")
		for _, c := range []struct {
			code     string
			exitCode int
			stderr   string
		}{
			{"broken()", 1, "    return 1 / 0\n"},
			{"kept = 0\nif", 1, "SyntaxError"},
			{"kept = 0\nreturn", 1, "SyntaxError"},
			{"'\x00'", 1, "null bytes"},
			{"sys.exit(3)", 3, ""},
			{"exit()", 0, ""},
			{"sys.exit('why')", 1, "why\n"},
			{"input()", 1, "EOFError"},
			{"raise KeyboardInterrupt", 1, "KeyboardInterrupt"},
			{"def f(): f()\nf()", 1, "RecursionError"},
			{"class A:\n def __repr__(self): raise OSError('no repr')\nA()", 1, "no repr"},
			{"class A:\n def __str__(self): raise OSError\nsys.exit(A())", 1, ""},
			{"if not os.fork(): sys.exit(5)\nsys.exit(os.wait()[1] >> 8)", 5, ""},
			{"sys.path.clear()", 0, ""},
		} {
			result := submit(t, session, jail.Job{Code: c.code})
			if result.Status != jail.StatusExited || result.ExitCode != c.exitCode || !strings.Contains(result.Stderr, c.stderr) || strings.Contains(result.Stderr, "<gojail>") {
				t.Errorf("%q: want exit code %d and %q, got %s", c.code, c.exitCode, c.stderr, describe(result))
			}
			t.Run(c.code, func(t *testing.T) { wantStateKept(t, session, result) })
			if t.Failed() {
				session = openSession(t, jail.Spec{Python: python})
				wantValue(t, session, "import os, sys", "")
			}
		}
	})
}

func TestSessionStepsHaveTheirOwnStreams(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{})
	for i := range 50 {
		result := submit(t, session, jail.Job{Code: "import sys; n = input(); print(n * 9000, end=''); print(n, file=sys.stderr)", Stdin: fmt.Appendf(nil, "%d\nunread", i)})
		if wantOutput(t, result, strings.Repeat(fmt.Sprint(i), 9000)); result.Stderr != fmt.Sprintln(i) {
			t.Fatalf("step %d: %s", i, describe(result))
		}
	}
	wantOutput(t, submit(t, session, jail.Job{Code: "import os; os.system('cat')", Stdin: []byte("to a child")}), "to a child")

	result := submit(t, session, jail.Job{Code: "print('x' * 999_999); 'é' * 99", Limits: jail.Limits{MaxOutput: 4}})
	if wantOutput(t, result, "xxxx"); !result.StdoutTruncated || result.Value != "'é" || !mentions(result.Warnings, "value was cut") {
		t.Errorf("want the output and the value cut, got %s", describe(result))
	}
	wantOutput(t, submit(t, session, jail.Job{Code: "print('next')"}), "next\n")
}

func TestSessionKeepsVariablesAndFiles(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{Env: []string{"A=spec"}, Files: map[string][]byte{"a": []byte("spec")}, Preload: []string{"decimal"}})
	submit(t, session, jail.Job{Env: []string{"B=step"}, Files: map[string][]byte{"dir/b": []byte("step")}})
	wantValue(t, session, "import os, sys; os.environ['A'], os.environ['B'], open('a').read(), open('dir/b').read(), 'decimal' in sys.modules",
		"('spec', 'step', 'spec', 'step', True)")
	for _, step := range [][2]string{{"open('out/a', 'w').write('1')", "a=1"}, {"open('out/b', 'w').write('2')", "b=2"}, {"pass", ""}, {"open('out/a', 'a').write('3')", "a=13"}} {
		var returned string
		for _, file := range submit(t, session, jail.Job{Code: step[0]}).Files {
			returned += file.Path + "=" + string(file.Content)
		}
		if returned != step[1] {
			t.Errorf("%s: want the files %q, got %q", step[0], step[1], returned)
		}
	}
}

func TestSessionReturnsEachFigureOnce(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{Python: pythonWith(t, "matplotlib")})
	for _, c := range []struct {
		code    string
		figures int
	}{
		{"import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()", 1}, {"pass", 0}, {"plt.figure(); plt.figure(); 1 / 0", 2},
	} {
		result := submit(t, session, jail.Job{Code: c.code})
		if len(result.Files) != c.figures || strings.Contains(result.Stderr, "Warning") {
			t.Fatalf("%s: want %d figures and no warning, got %d and %q", c.code, c.figures, len(result.Files), result.Stderr)
		}
		for _, file := range result.Files {
			if !bytes.HasPrefix(file.Content, []byte("\x89PNG")) {
				t.Errorf("%s is no PNG", file.Path)
			}
		}
	}
}

func TestSessionInterruptsAStepAndKeepsItsState(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{})
	wantValue(t, session, "import asyncio, os, signal, subprocess, threading, time", "")
	brief := jail.Limits{Timeout: testenv.Stretch(100 * time.Millisecond)}
	for _, code := range []string{
		"while True: pass", "time.sleep(999)", "threading.Event().wait()", "subprocess.run(['sleep', '999'])", "os.system('sleep 999')",
		"await asyncio.sleep(999)", "asyncio.run(asyncio.sleep(999))", "while True: print('x' * 999)",
		"try: time.sleep(999)\nexcept KeyboardInterrupt: 'caught, and late all the same'",
	} {
		result := submit(t, session, jail.Job{Code: code, Limits: brief})
		wantEnd(t, result, jail.StatusTimeout, 124)
		wantStateKept(t, session, result)
		wantValue(t, session, "signal.signal(2, signal.SIG_IGN); signal.pthread_sigmask(signal.SIG_BLOCK, [2]);", "") // only for this step
	}

	result := submit(t, session, jail.Job{Code: "while True: pass", Limits: jail.Limits{CPUTime: 50 * time.Millisecond}})
	wantEnd(t, result, jail.StatusCPULimit, 137)
	wantStateKept(t, session, result)

	ctx, cancel := context.WithCancel(t.Context())
	step := startSleeper(ctx, t, session, "")
	cancel()
	end := <-step
	wantCanceled(t, end, context.Canceled)
	wantStateKept(t, session, end.Result)
}

func TestSessionOutlivesAnInterruptBeforeItsFirstStep(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	session, err := jail.NewSession(t.Context(), patient(jail.Spec{}))
	testenv.Check(t, err)
	defer session.Close()
	result := submit(t, session, jail.Job{Code: "import time; time.sleep(999)", Limits: jail.Limits{Timeout: time.Nanosecond}})
	if wantEnd(t, result, jail.StatusTimeout, 124); result.SessionLost {
		t.Error(describe(result))
	}
}

func TestSessionInterruptNeverReachesTheNextStep(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	for _, isolation := range []string{"namespaces", "gvisor"} {
		t.Run(isolation, func(t *testing.T) {
			if isolation == "gvisor" {
				testenv.Program(t, "runsc")
			}
			session := openSession(t, jail.Spec{Isolation: isolation})
			for i := range 300 { // across the moment at which the step ends by itself
				submit(t, session, jail.Job{Code: "sum(range(9000))", Limits: jail.Limits{Timeout: time.Duration(1+5*i) * time.Microsecond}})
				wantValue(t, session, "import time; time.sleep(0.002); kept", "42")
			}
		})
	}
}

func TestSessionSaysWhenItsInterpreterDied(t *testing.T) {
	t.Parallel()
	const linger = "\nimport time; time.sleep(999)"
	brief := testenv.Stretch(time.Second)
	for name, c := range map[string]struct {
		code     string
		timeout  time.Duration
		status   jail.Status
		exitCode int
	}{
		"ignores interrupts": {"import signal; signal.signal(2, signal.SIG_IGN)" + linger, brief, jail.StatusTimeout, 124},
		"stops itself":       {"import os; os.kill(0, 19)", brief, jail.StatusTimeout, 124},
		"_exit":              {"import os; os._exit(7)", 0, jail.StatusExited, 7},
		"abort":              {"import os; os.abort()", 0, jail.StatusSignaled, 134},
		"out of memory":      {"x = b'x' * (160 << 20)" + linger, 0, jail.StatusOutOfMemory, 137},
		"child out of memory": {"import subprocess, sys; subprocess.run([sys.executable, '-c', '''x = b'x' * (160 << 20)" + linger + "'''])",
			0, jail.StatusOutOfMemory, 137},
		"closes the channel":    {"import os; os.closerange(3, 99)" + linger, 0, jail.StatusError, 125},
		"writes to the channel": {"import os; os.write(4, b'{\"step\": 0}\\n')" + linger, 0, jail.StatusError, 125},
		"floods the channel":    {"import os\nfor _ in range(999): os.write(4, b'x' * 65536)" + linger, 0, jail.StatusError, 125},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			session := openSession(t, jail.Spec{Limits: jail.Limits{Memory: 64 << 20}})
			result, _ := session.Run(t.Context(), jail.Job{Code: c.code, Limits: jail.Limits{Timeout: c.timeout}})
			wantEnd(t, result, c.status, c.exitCode)
			wantStateLost(t, session, result)
		})
	}
}

func TestSessionSaysWhyItsInterpreterDidNotStart(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"echo Traceback >&2; echo SyntaxError >&2; exit 1": "is needed): SyntaxError", "exit 1": "it said nothing", "kill -9 $$": "on a signal (killed)",
	} {
		python := testenv.Tree(t, map[string]string{"python3": "#!/bin/sh\n" + script}) + "/python3"
		session, err := jail.NewSession(t.Context(), patient(jail.Spec{Python: python}))
		testenv.Check(t, err)
		_, err = session.Run(t.Context(), jail.Job{Code: "1"})
		session.Close()
		_ = wantError[error](t, err, want)
	}
}

func TestSessionSaysWhenItDiedBetweenSteps(t *testing.T) {
	t.Parallel()
	spec, marker := marked(jail.Spec{})
	session := openSession(t, spec)
	killJails(t, marker)
	result, _ := session.Run(t.Context(), jail.Job{Code: "pass"})
	wantStateLost(t, session, result)
}

func TestSessionRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{})
	for says, job := range map[string]jail.Job{
		"unknown language": {Code: "true", Language: "cobol"},
		"call Fork":        {Fork: "other"},
		"cow volume":       {Diff: true},
		"needs a command":  {Fetch: []string{"a"}, Background: true},
		"first step":       {Code: "1", Limits: jail.Limits{Memory: 64 << 20}},
	} {
		result, err := session.Run(t.Context(), job)
		wantRefusal(t, err, says)
		wantStateKept(t, session, result)
	}
	session.Close()
	if _, err := session.Run(t.Context(), jail.Job{}); !errors.Is(err, jail.ErrClosed) {
		t.Errorf("want ErrClosed, got %v", err)
	}
}

func TestSessionRunsOneStepAtATime(t *testing.T) {
	t.Parallel()
	session := openSession(t, jail.Spec{})
	var steps []<-chan ending
	for i := range 20 {
		steps = append(steps, submitAsync(t.Context(), session, jail.Job{Code: fmt.Sprintf("kept += 1; print(%d)", i)}))
	}
	for i, step := range steps {
		wantOutput(t, (<-step).Result, fmt.Sprintln(i))
	}
	wantValue(t, session, "kept", "62")
}

// A poolSession runs its jobs in one of a pool's sessions.
type poolSession struct {
	pool *jail.Pool
	name string
}

func (s poolSession) Run(ctx context.Context, job jail.Job) (jail.Result, error) {
	job.Session = s.name
	return s.pool.Run(ctx, job)
}

func TestSessionsOfAPoolAreSeparateAndFew(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1, MaxSessions: 2})
	a, b, c := poolSession{pool, "a"}, poolSession{pool, "b"}, poolSession{pool, "c"}
	_, err := c.Run(t.Context(), jail.Job{Language: "cobol"}) // must not take up a place
	wantRefusal(t, err, "unknown language")
	_, err = poolSession{pool, strings.Repeat("n", 257)}.Run(t.Context(), jail.Job{})
	wantRefusal(t, err, "256 bytes")

	wantValue(t, a, "kept = 42; open('f', 'w');", "")
	wantValue(t, b, "import os; 'kept' in globals(), os.path.exists('f')", "(False, False)")
	result, err := c.Run(t.Context(), jail.Job{})
	wantRefusal(t, err, "--max-sessions")
	wantStateKept(t, a, result)
	if !pool.CloseSession("a") || pool.CloseSession("a") {
		t.Error("CloseSession must report a session once")
	}
	wantValue(t, c, "'kept' in globals()", "False")
}

func TestSessionsOfAPoolEndWhenIdle(t *testing.T) {
	t.Parallel()
	spec, marker := marked(jail.Spec{})
	pool := openPool(t, spec, jail.PoolOptions{Jobs: 1, SessionIdle: 20 * time.Millisecond})
	session := poolSession{pool, "s"}
	wantValue(t, session, "import time; time.sleep(.1); kept = 42; kept", "42") // a long step is not idleness
	testenv.Eventually(t, "the session to end", func() bool { return len(processesShowing(marker)) == 0 })
	result := submit(t, session, jail.Job{Code: "'kept' in globals()"})
	if result.Value != "False" || !result.SessionLost || !mentions(result.Warnings, "--session-idle") {
		t.Errorf("want a new interpreter, and to be told why: %s", describe(result))
	}
}
