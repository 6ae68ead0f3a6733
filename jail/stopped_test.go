package jail_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// stopDuringAStep has a child process run a step, and stops that process while the step runs.
// The step waits for /signals/go, and then runs rest. In the child, it returns nil.
func stopDuringAStep(t *testing.T, isolation string, timeout time.Duration, rest string) (resume func() *liveOutput) {
	if isolation == "gvisor" {
		testenv.Heavy(t)
		testenv.Program(t, "runsc")
	}
	if testenv.IsChild(t) {
		session := openSession(t, jail.Spec{Isolation: isolation, Volumes: volume(os.Getenv("SIGNALS"), "/signals", "")})
		fmt.Println("starting")
		step := jail.Job{Code: "import os, time\nwhile not os.path.exists('/signals/go'): time.sleep(.01)\n" + rest}
		if step.Limits.Timeout = timeout; strings.HasSuffix(t.Name(), "command") {
			step.Command, step.Code = []string{"python3", "-c", step.Code}, ""
		}
		result := submit(t, session, step)
		fmt.Printf("%s %q, then %s.\n", result.Status, result.Stdout, submit(t, session, jail.Job{Code: "globals().get('kept', 0)"}).Value)
		return nil
	}
	t.Parallel()
	signals, child, output := testenv.Tree(t, nil), testenv.Child(t), &liveOutput{}
	child.Env, child.Stdout = append(child.Env, "SIGNALS="+signals, "TMPDIR="+t.TempDir()), output
	testenv.Check(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	output.await(t, "starting")
	time.Sleep(timeout / 3)
	testenv.Check(t, child.Process.Signal(syscall.SIGSTOP))
	testenv.Check(t, os.WriteFile(signals+"/go", nil, 0o644))
	return func() *liveOutput {
		testenv.Check(t, child.Process.Signal(syscall.SIGCONT))
		output.await(t, ", then ")
		return output
	}
}

func TestStepsTimeoutHoldsWhileTheSupervisorIsStopped(t *testing.T) {
	t.Parallel()
	timeout := testenv.Stretch(1500 * time.Millisecond)
	late := fmt.Sprintf(`import signal, subprocess
signal.signal(signal.SIGINT, signal.SIG_IGN)
subprocess.Popen("sleep %v; echo late", shell=True, start_new_session=True)
time.sleep(%[1]v)
print("late", flush=True)`, timeout.Seconds()*1.5)
	for _, isolation := range []string{"namespaces", "gvisor"} {
		for name, c := range map[string]struct{ code, want string }{
			"too long": {late, `timeout "", then 0.`},
			"in time":  {"print('done')", `exited "done\n", then 42.`},
			"command":  {late, `timeout "", then 42.`},
		} {
			if name == "command" && isolation == "gvisor" {
				continue
			}
			t.Run(isolation+" "+name, func(t *testing.T) {
				resume := stopDuringAStep(t, isolation, timeout, c.code)
				if resume == nil {
					return
				}
				time.Sleep(2*timeout + time.Second)
				if output := resume(); !strings.Contains(output.String(), c.want) {
					t.Errorf("want %s, got %s", c.want, output)
				}
			})
		}
	}
}

func TestPoolContinuesJailsThatWereStoppedWaiting(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"namespaces", "gvisor"} {
		t.Run(isolation, func(t *testing.T) {
			if t.Parallel(); isolation == "gvisor" {
				testenv.Heavy(t)
				testenv.Program(t, "runsc")
			}
			spec, marker := marked(jail.Spec{Isolation: isolation})
			pool := openPool(t, spec, jail.PoolOptions{Jobs: 1})
			jobs := []jail.Job{{Command: []string{"echo", "ok"}}, {Code: "print('ok')"}}
			for _, job := range jobs {
				submit(t, pool, job)
			}
			time.Sleep(testenv.Stretch(300 * time.Millisecond)) // most spares are then ready
			for _, pid := range processesShowing(marker) {
				_ = syscall.Kill(pid, syscall.SIGSTOP)
			}
			for _, job := range slices.Repeat(jobs, 3) { // past the spares, to new forks of the template
				result := submit(t, pool, job)
				if wantOutput(t, result, "ok\n"); result.Usage.SetupMS > float64(testenv.Patience().Milliseconds())/2 {
					t.Fatalf("the job was stalled: %s", describe(result))
				}
			}
		})
	}
}
