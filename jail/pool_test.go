package jail_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// A runner is a Pool or a Session.
type runner interface {
	Run(context.Context, jail.Job) (jail.Result, error)
}

func openPool(t *testing.T, spec jail.Spec, options jail.PoolOptions) *jail.Pool {
	t.Helper()
	testenv.Program(t, "python3")
	pool, err := jail.NewPool(t.Context(), patient(spec), options)
	mustHaveRun(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func submit(t *testing.T, to runner, job jail.Job) jail.Result {
	t.Helper()
	result, err := to.Run(t.Context(), job)
	mustHaveRun(t, err)
	return result
}

// printed returns the output of a job that must succeed, without its last newline.
func printed(t *testing.T, to runner, job jail.Job) string {
	t.Helper()
	result := submit(t, to, job)
	wantEnd(t, result, jail.StatusExited, 0)
	return strings.TrimSuffix(result.Stdout, "\n")
}

type ending struct {
	jail.Result
	err error
}

func submitAsync(ctx context.Context, to runner, job jail.Job) <-chan ending {
	ended := make(chan ending, 1)
	go func() {
		result, err := to.Run(ctx, job)
		ended <- ending{result, err}
	}()
	return ended
}

// startSleeper returns once a job that does not end by itself is running.
func startSleeper(ctx context.Context, t *testing.T, to runner, session string) <-chan ending {
	t.Helper()
	marker := uniqueSeconds()
	ended := submitAsync(ctx, to, jail.Job{Code: "import subprocess; subprocess.run(['sleep', '" + marker + "'])", Session: session})
	awaitSleeper(t, marker)
	return ended
}

func wantRefusal(t *testing.T, err error, phrase string) {
	t.Helper()
	_ = wantError[*jail.SpecError](t, err, phrase)
}

func wantCanceled(t *testing.T, end ending, cause error) {
	t.Helper()
	if wantEnd(t, end.Result, jail.StatusCanceled, 137); !errors.Is(end.err, cause) {
		t.Errorf("want the error %v, got %v", cause, end.err)
	}
}

func TestPoolKeepsConcurrentJobsApart(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 3})
	var ends []<-chan ending
	for i := range 24 {
		own := fmt.Sprint(i)
		job := jail.Job{Stdin: []byte(own + "\n"), Env: []string{"N=" + own}, Files: map[string][]byte{"n": []byte(own)}}
		if i%2 == 0 {
			job.Command = shell("read n; echo $n $N $(cat n); exit $N")
		} else {
			job.Code = "import os; n = os.environ['N']; print(input(), n, open('n').read()); exit(int(n))"
		}
		ends = append(ends, submitAsync(t.Context(), pool, job))
	}
	ids := map[string]bool{}
	for i, ended := range ends {
		result := (<-ended).Result
		if wantEnd(t, result, jail.StatusExited, i); result.Stdout != fmt.Sprintln(i, i, i) || ids[result.RunID] {
			t.Errorf("job %d: %s", i, describe(result))
		}
		ids[result.RunID] = true
	}
}

func TestPoolRunsNoMoreThanItsJobsAtATime(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 2})
	ctx, cancel := context.WithCancel(t.Context())
	first := startSleeper(ctx, t, pool, "")
	startSleeper(t.Context(), t, pool, "a session takes a place too")

	brief, stop := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer stop()
	wantCanceled(t, <-submitAsync(brief, pool, jail.Job{Command: []string{"true"}}), context.DeadlineExceeded)
	waiting := submitAsync(t.Context(), pool, jail.Job{Command: []string{"echo", "ran"}})
	cancel()
	wantCanceled(t, <-first, context.Canceled)
	wantOutput(t, (<-waiting).Result, "ran\n")
}

func TestPoolGivesEachJobItsOwnLimitsAndVerdict(t *testing.T) {
	t.Parallel()
	for name, cold := range map[string]bool{"warm": false, "cold": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1, Cold: cold})
			const (
				allocate = "x = b'x' * (96 << 20)\n"
				threads  = "import threading, time\nfor _ in range(8): threading.Thread(target=time.sleep, args=[99], daemon=True).start()\n"
				linger   = "import time; time.sleep(999)"
			)
			for _, c := range []struct {
				code     string
				limits   jail.Limits
				status   jail.Status
				exitCode int
				hint     string
			}{
				{allocate + linger, jail.Limits{Memory: 32 << 20}, jail.StatusOutOfMemory, 137, "memory in the job's own limits"},
				{threads, jail.Limits{Pids: 4}, jail.StatusExited, 1, "pids-limit"},
				{linger, jail.Limits{Timeout: 50 * time.Millisecond}, jail.StatusTimeout, 124, "--timeout"},
				{"while True: pass", jail.Limits{CPUTime: 50 * time.Millisecond}, jail.StatusCPULimit, 137, "--cpu-time"},
				{"print('x' * 99)", jail.Limits{MaxOutput: 10}, jail.StatusExited, 0, "--max-output"},
			} {
				result := submit(t, pool, jail.Job{Code: c.code, Limits: c.limits})
				wantEnd(t, result, c.status, c.exitCode)
				wantHint(t, result, c.hint)
			}
			wantOutput(t, submit(t, pool, jail.Job{Code: allocate + threads + "time.sleep(.1); print('x' * 11)"}), "xxxxxxxxxxx\n")
		})
	}
}

func TestPoolJobsWaitForFree(t *testing.T) {
	t.Parallel()
	timeout := testenv.Stretch(1500 * time.Millisecond)
	pool := openPool(t, jail.Spec{Limits: jail.Limits{Timeout: timeout}}, jail.PoolOptions{Jobs: 1})
	submit(t, pool, jail.Job{Command: []string{"true"}})
	time.Sleep(timeout) // the next jail is ready, and its time must not be running
	wantOutput(t, submit(t, pool, jail.Job{Command: []string{"echo"}}), "\n")
}

func TestPoolRefusesJobsThatAskForMore(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{
		Labels: map[string]string{"agent": "a"}, Limits: jail.Limits{CPUTime: time.Hour},
		Volumes: []jail.Volume{{Host: testenv.Tree(t, nil), Jail: "/tmp/data"}},
	}, jail.PoolOptions{Jobs: 1})
	files := func(names ...string) jail.Job {
		job := jail.Job{Files: map[string][]byte{}}
		for _, name := range names {
			job.Files[name] = nil
		}
		return job
	}
	for name, c := range map[string]struct {
		job  jail.Job
		says string
	}{
		"memory":             {jail.Job{Limits: jail.Limits{Memory: 257 << 20}}, "memory"},
		"negative memory":    {jail.Job{Limits: jail.Limits{Memory: -1}}, "memory"},
		"pids":               {jail.Job{Limits: jail.Limits{Pids: 65}}, "pids-limit"},
		"cpus":               {jail.Job{Limits: jail.Limits{CPUs: 1.5}}, "cpus"},
		"cpu time":           {jail.Job{Limits: jail.Limits{CPUTime: 2 * time.Hour}}, "--cpu-time"},
		"negative cpu time":  {jail.Job{Limits: jail.Limits{CPUTime: -1}}, "--cpu-time"},
		"timeout":            {jail.Job{Limits: jail.Limits{Timeout: time.Hour}}, "--timeout"},
		"no timeout":         {jail.Job{Limits: jail.Limits{Timeout: jail.NoTimeout}}, "--timeout"},
		"output":             {jail.Job{Limits: jail.Limits{MaxOutput: 2 << 20}}, "--max-output"},
		"label":              {jail.Job{Labels: map[string]string{"agent": "b"}}, `"agent"`},
		"variable":           {jail.Job{Env: []string{"A=\x00"}}, "NUL"},
		"file above":         {files("../etc/x"), "/etc/x"},
		"file elsewhere":     {files("/etc/x"), "/etc/x"},
		"file in a volume":   {files("data/x"), "data/x"},
		"file too deep":      {files(strings.Repeat("a/", 1000) + "f"), "a/"},
		"file twice":         {files("a", "./a"), "a"},
		"file and directory": {files("a", "a/b"), "a"},
	} {
		for _, session := range []string{"", "s"} {
			t.Run(name+"/"+session, func(t *testing.T) {
				c.job.Code, c.job.Session = "print('ran')", session
				result, err := pool.Run(t.Context(), c.job)
				wantRefusal(t, err, c.says)
				wantEnd(t, result, jail.StatusError, 125)
			})
		}
	}
}

func TestPoolJobsCannotBringHostFilesIn(t *testing.T) {
	t.Parallel()
	host := testenv.Tree(t, map[string]string{"bin/tool": "#!/bin/sh\necho ran\n"})
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	for _, job := range []jail.Job{{Command: []string{host + "/bin/tool"}}, {Command: []string{"tool"}, Env: []string{"PATH=" + host + "/bin"}}} {
		result, err := pool.Run(t.Context(), job)
		if !errors.Is(err, jail.ErrNotFound) || mentions(result.Hints, "host") {
			t.Errorf("want a plain ErrNotFound, got %v: %s", err, describe(result))
		}
	}
}

func TestPoolRefusesABadSpec(t *testing.T) {
	t.Parallel()
	for says, spec := range map[string]jail.Spec{"Command": {Command: []string{"true"}}, "Code": {Code: "1"}, "streams": {Stdout: os.Stdout}} {
		_, err := jail.NewPool(t.Context(), spec, jail.PoolOptions{})
		wantRefusal(t, err, says)
	}
	for _, options := range []jail.PoolOptions{{Jobs: -1}, {Jobs: 1025}, {MaxSessions: -1}, {SessionIdle: -1}} {
		_, err := jail.NewPool(t.Context(), jail.Spec{}, options)
		wantRefusal(t, err, "--jobs")
	}
	if _, err := jail.NewPool(t.Context(), jail.Spec{Python: "no-such-python"}, jail.PoolOptions{}); !errors.Is(err, jail.ErrNotFound) {
		t.Errorf("want ErrNotFound, got %v", err)
	}
}

func TestPoolOutlivesTheContextOfItsStart(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	ctx, cancel := context.WithCancel(t.Context())
	pool, err := jail.NewPool(ctx, patient(jail.Spec{Preload: []string{"json"}}), jail.PoolOptions{Jobs: 1})
	cancel()
	testenv.Check(t, err)
	defer pool.Close()
	if !isWarm(t, pool) {
		t.Error("the template ended with the context")
	}
}

func TestPoolReplacesJailsThatDiedWaiting(t *testing.T) {
	t.Parallel()
	spec, marker := marked(jail.Spec{})
	pool := openPool(t, spec, jail.PoolOptions{Jobs: 2})
	for range 2 {
		for range 5 {
			wantOutput(t, submit(t, pool, jail.Job{Command: []string{"cat"}, Stdin: []byte("in")}), "in")
		}
		killJails(t, marker)
	}
}

func TestPoolNeverStartsACanceledJob(t *testing.T) {
	t.Parallel()
	host := testenv.Tree(t, nil)
	pool := openPool(t, jail.Spec{Volumes: []jail.Volume{{Host: host, Jail: "/host", Mode: jail.ReadWrite}}}, jail.PoolOptions{Jobs: 1})
	submit(t, pool, jail.Job{Command: []string{"true"}})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 30 {
		wantCanceled(t, <-submitAsync(ctx, pool, jail.Job{Command: []string{"mkdir", "/host/ran"}}), context.Canceled)
	}
	if ran, _ := os.ReadDir(host); len(ran) > 0 {
		t.Error("a job ran")
	}
}

// mixedJob is a job of one of the three kinds that a pool has, which prints "ok".
func mixedJob(i int) jail.Job {
	return []jail.Job{{Command: []string{"echo", "ok"}}, {Code: "print('ok')"}, {Code: "print('ok')", Session: "s"}}[i%3]
}

func TestPoolSurvivesCancellationAtAnyInstant(t *testing.T) {
	t.Parallel()
	pool, random := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 2}), rand.New(rand.NewPCG(1, 2))
	for i := range 90 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(time.Millisecond)<<(i%7))))
		if end := <-submitAsync(ctx, pool, mixedJob(i)); end.err == nil {
			wantOutput(t, end.Result, "ok\n")
		} else {
			wantCanceled(t, end, context.DeadlineExceeded)
		}
		cancel()
	}
	if printed(t, pool, mixedJob(2)) != "ok" || !isWarm(t, pool) {
		t.Error("the pool did not recover")
	}
}

func TestPoolClosesAtAnyInstant(t *testing.T) {
	t.Parallel()
	spec, marker := marked(jail.Spec{})
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 16 {
		pool := openPool(t, spec, jail.PoolOptions{Jobs: 2})
		var users sync.WaitGroup
		for kind := range 4 {
			users.Go(func() {
				result, err := pool.Run(t.Context(), mixedJob(kind))
				for ; err == nil && result.Stdout == "ok\n"; result, err = pool.Run(t.Context(), mixedJob(kind)) {
					pool.CloseSession("another")
				}
				if !errors.Is(err, jail.ErrClosed) {
					t.Errorf("want ErrClosed, got %v: %s", err, describe(result))
				}
			})
		}
		time.Sleep(time.Duration(random.Int64N(int64(2*time.Millisecond) << (round % 8))))
		users.Go(pool.Close)
		pool.Close()
		if left := processesShowing(marker); len(left) > 0 {
			t.Errorf("processes %v outlived Close", left)
		}
		users.Wait()
	}
}

func TestPoolCloseCancelsRunningJobs(t *testing.T) {
	t.Parallel()
	pool := openPool(t, jail.Spec{}, jail.PoolOptions{Jobs: 2})
	job, step := startSleeper(t.Context(), t, pool, ""), startSleeper(t.Context(), t, pool, "s")
	pool.Close()
	wantCanceled(t, <-job, jail.ErrClosed)
	wantCanceled(t, <-step, jail.ErrClosed)
}
