package jail_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func parentOf(pid int) int { return int(sysfile.Number(procFile(pid, "status"), "PPid:")) }

func TestSignalReachesTheProgram(t *testing.T) {
	t.Parallel()
	var output liveOutput
	process := mustStart(t, jail.Spec{Stdout: &output, Command: shell(`trap 'exit 7' TERM; sleep ` + uniqueSeconds() + ` & echo ready; wait`)})
	output.await(t, "ready")
	testenv.Check(t, process.Signal(syscall.SIGTERM))
	wantEnd(t, mustWait(t, process), jail.StatusExited, 7)
	wantEnd(t, mustWait(t, process), jail.StatusExited, 7)
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		if err := process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
			t.Errorf("%v after the end: %v", signal, err)
		}
	}
}

func TestSignalRightAfterStart(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGHUP, 40} {
		process := mustStart(t, jail.Spec{Command: []string{"sleep", uniqueSeconds()}})
		testenv.Check(t, process.Signal(signal))
		wantEnd(t, mustWait(t, process), jail.StatusSignaled, 128+int(signal))
	}
}

func TestInterruptReachesTheProcessGroup(t *testing.T) {
	t.Parallel()
	seconds := uniqueSeconds()
	process := mustStart(t, jail.Spec{Command: shell(`trap : INT; sleep ` + seconds + ` || echo $?`)})
	awaitSleeper(t, seconds)
	testenv.Check(t, process.Signal(os.Interrupt))
	wantOutput(t, mustWait(t, process), "130\n")
}

func TestLimitsHoldWithoutWait(t *testing.T) {
	t.Parallel()
	process := mustStart(t, jail.Spec{Command: shell("while :; do :; done"), Limits: jail.Limits{CPUTime: 50 * time.Millisecond, Timeout: jail.NoTimeout}})
	testenv.Eventually(t, "the program to end", func() bool { return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) })
	wantEnd(t, mustWait(t, process), jail.StatusCPULimit, 137)
}

func TestCancelKeepsTheOutputAndTheCause(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	seconds, cause := uniqueSeconds(), errors.New("the user left")
	process, err := jail.Start(ctx, patient(jail.Spec{Command: shell("echo so far; touch out/partial; sleep " + seconds)}))
	testenv.Check(t, err)
	awaitSleeper(t, seconds)
	cancel(cause)
	result, err := process.Wait()
	wantEnd(t, result, jail.StatusCanceled, 137)
	if !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || result.Stdout != "so far\n" || len(result.Files) != 1 {
		t.Errorf("%v: %s", err, describe(result))
	}
}

func TestDeadInitIsNoSuccess(t *testing.T) {
	t.Parallel()
	seconds := uniqueSeconds()
	process := mustStart(t, jail.Spec{Command: []string{"sleep", seconds}})
	init := parentOf(awaitSleeper(t, seconds))
	if parentOf(init) != os.Getpid() {
		t.Fatalf("process %d is not this test's init", init)
	}
	testenv.Check(t, syscall.Kill(init, syscall.SIGKILL))
	result, err := process.Wait()
	if wantEnd(t, result, jail.StatusError, 125); err == nil || len(processesWith(seconds)) > 0 {
		t.Errorf("error %v, survivors %v", err, processesWith(seconds))
	}
}

func TestJailIsNeverTheHostsRoot(t *testing.T) {
	attributes := &syscall.SysProcAttr{}
	want := []string{"Uid:" + strings.Repeat("\t"+strconv.Itoa(os.Geteuid()), 4) + "\n"}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Groups: []uint32{0, 4}}
		want = []string{"Uid:" + strings.Repeat("\t65534", 4), "Gid:" + strings.Repeat("\t65534", 4), "Groups:\t \n"}
	}
	inChildren(t, attributes, func(t *testing.T, via route) {
		for _, user := range []string{"", "0:0"} {
			via.probeAfter(t, jail.Spec{User: user}, func(program int) {
				for _, status := range []string{procFile(program, "status"), procFile(parentOf(program), "status")} {
					for _, line := range want {
						if !strings.Contains(status, line) {
							t.Errorf("as user %q, want %q in\n%s", user, line, status)
						}
					}
				}
			}, "")
		}
	}, sessionRoute, gvisorRoute, microvmRoute)
}
