package namespaces

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

func shellProgram(limits sandbox.Limits, line string) *sandbox.Program {
	return &sandbox.Program{Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", line}, Dir: rootfs.Home, Limits: limits}
}

func startShell(t *testing.T, box sandbox.Box, limits sandbox.Limits, line string) sandbox.Process {
	t.Helper()
	process, err := box.Start(t.Context(), shellProgram(limits, line))
	testenv.Check(t, err)
	return process
}

func openBox(t *testing.T, lasting bool) (sandbox.Box, sandbox.Limits) {
	t.Parallel()
	plan := failurePlans(t)["default"]
	plan.Lasting, plan.Merged = lasting, true
	box, err := (&Backend{}).Create(t.Context(), plan)
	testenv.Check(t, err)
	t.Cleanup(box.Close)
	return box, plan.Limits
}

// finish returns a process's outcome and all that it printed.
func finish(t *testing.T, process sandbox.Process) (sandbox.Outcome, string) {
	t.Helper()
	defer process.Close()
	outcome := process.Wait()
	output, err := io.ReadAll(process.Streams().Stdout)
	testenv.Check(t, err)
	return outcome, string(output)
}

func TestABoxThatDoesNotLastTakesOneProcess(t *testing.T) {
	box, limits := openBox(t, false)
	startShell(t, box, limits, "read _")
	if _, err := box.Start(t.Context(), shellProgram(limits, ":")); !errors.Is(err, sandbox.ErrOneProcess) {
		t.Errorf("got %v", err)
	}
}

func TestProcessesShareTheBoxButNotTheirStreamsOrVerdicts(t *testing.T) {
	box, limits := openBox(t, true)
	reader := startShell(t, box, limits, "read _; cat file; exit 3")
	outcome, output := finish(t, startShell(t, box, limits, "echo shared > file; echo own; kill -TERM $$"))
	if outcome.End != sandbox.Finished || outcome.Status.Signal() != syscall.SIGTERM || output != "own\n" {
		t.Errorf("the writer: %+v, %q", outcome, output)
	}
	testenv.Check(t, reader.Streams().Stdin.Close())
	outcome, output = finish(t, reader)
	if outcome.End != sandbox.Finished || outcome.Status.ExitStatus() != 3 || output != "shared\n" {
		t.Errorf("the reader: %+v, %q", outcome, output)
	}
}

func TestALaterProcessHasTheWallsOfTheFirst(t *testing.T) {
	const describe = `grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp:|SigBlk|SigIgn|Umask)' /proc/self/status
		cd /proc/self/ns; readlink user pid mnt net ipc uts; ls /proc/self/fd; grep -v locks /proc/self/limits; cat /proc/self/oom_score_adj`
	box, limits := openBox(t, true)
	_, first := finish(t, startShell(t, box, limits, describe))
	_, later := finish(t, startShell(t, box, limits, describe))
	if first != later || !strings.Contains(later, "CapBnd:\t0000000000000000\n") || !strings.Contains(later, "Seccomp:\t2") {
		t.Errorf("the first has\n%s\nand the next\n%s", first, later)
	}
}

func TestALimitEndsOnlyItsOwnProcess(t *testing.T) {
	box, limits := openBox(t, true)
	bystander := startShell(t, box, limits, "read _; echo alive")
	brief, frugal, small := limits, limits, limits
	brief.Timeout, frugal.CPUTime, small.Memory = 50*time.Millisecond, 50*time.Millisecond, 8<<20
	for _, c := range []struct {
		limits sandbox.Limits
		line   string
		want   sandbox.End
	}{
		{brief, "sleep 600 & sleep 600", sandbox.Timeout},
		{frugal, "while :; do :; done", sandbox.CPULimit},
		{small, "x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 600", sandbox.OutOfMemory},
	} {
		if outcome, output := finish(t, startShell(t, box, c.limits, c.line)); outcome.End != c.want {
			t.Errorf("%s: %+v, %q", c.line, outcome, output)
		}
	}
	testenv.Check(t, bystander.Streams().Stdin.Close())
	if outcome, output := finish(t, bystander); outcome.End != sandbox.Finished || output != "alive\n" {
		t.Errorf("the bystander: %+v, %q", outcome, output)
	}
}
