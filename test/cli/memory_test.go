package cli

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

// peakMiB is gojail's largest size by the time that it has written so many MiB, with more to come.
func peakMiB(t *testing.T, command *exec.Cmd, written int64) int64 {
	t.Helper()
	output, err := command.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, command.Start())
	_, err = io.CopyN(io.Discard, output, written<<20)
	testenv.Check(t, err)
	peak := sysfile.Number(testenv.Content(t, fmt.Sprint("/proc/", command.Process.Pid, "/status")), "VmHWM:") >> 10
	_, err = io.Copy(io.Discard, output)
	testenv.Check(t, err)
	testenv.Check(t, command.Wait())
	return peak
}

// The bounds are those of docs/reference.md, with room for gojail itself.
func TestTheSupervisorHoldsNoFileAndLittleMoreThanTheOutput(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	const sparse, timeout = "truncate -s 63M /tmp/out/a", "--timeout=0"
	for name, c := range map[string]struct {
		args          []string
		requests      string
		written, most int64
	}{
		"a file":     {[]string{"--json", timeout, "--", "sh", "-c", sparse}, "", 80, 30},
		"jobs":       {[]string{"batch", timeout, "-j", "2"}, strings.Repeat(`{"command": ["sh", "-c", "`+sparse+`"]}`+"\n", 2), 160, 30},
		"a step":     {[]string{"batch", timeout}, `{"session": "s", "code": "import os; os.system('` + sparse + `')"}`, 80, 30},
		"the output": {[]string{"--json", timeout, "--max-output", "16m", "--", "head", "-c", "16M", "/dev/zero"}, "", 90, 30 + 3*16},
	} {
		command := harness.Command(t, c.args...)
		command.Stdin = strings.NewReader(c.requests)
		if peak := peakMiB(t, command, c.written); peak > c.most {
			t.Errorf("%s: gojail grew to %d MiB", name, peak)
		}
	}
}
