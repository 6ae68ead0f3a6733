package cli

import (
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

// maxSystemCalls is for one run of /usr/bin/true with every default, in all processes.
const maxSystemCalls = 850

// Every package of the lean build is paid for at each start.
func TestImportsAreOnTheAllowlist(t *testing.T) {
	t.Parallel()
	testenv.Heavy(t)
	harness.DependOnSources()
	list := exec.Command(testenv.Program(t, "go"), "list", "-tags", "lean", "-deps", harness.Module+"/cmd/gojail")
	list.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := list.Output()
	testenv.Check(t, err)
	allowed := strings.Fields(testenv.Content(t, "testdata/imports"))
	for name := range strings.FieldsSeq(string(output)) {
		private := slices.Contains(strings.Split(name, "/"), "internal") || strings.HasPrefix(name, "vendor/")
		if !private && !strings.HasPrefix(name, "github.com/gojail/gojail/") && !slices.Contains(allowed, name) {
			t.Errorf("gojail now imports %s: measure what that costs with `gojail bench --baseline`, then add it to testdata/imports", name)
		}
	}
}

// It is not parallel, since a run looks at the cgroup of each jail beside its own.
func TestSystemCallsPerStart(t *testing.T) {
	testenv.Heavy(t)
	harness.DependOnSources()
	// How often Go's threads wait for and wake each other depends on the machine's load.
	const counted = "trace=!futex,nanosleep,epoll_pwait,sched_yield,getpid,tgkill,rt_sigreturn"
	strace, table := testenv.Program(t, "strace"), t.TempDir()+"/table"
	fewest, breakdown := math.MaxInt, ""
	for range 10 {
		if output, err := exec.Command(strace, "-f", "-c", "-U", "name,calls", "-S", "calls", "-e", counted, "-o", table, harness.Binary, "--", "/usr/bin/true").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		text := testenv.Content(t, table)
		words := strings.Fields(text)
		total, err := strconv.Atoi(words[len(words)-1])
		if testenv.Check(t, err); total < fewest {
			fewest, breakdown = total, text
		}
	}
	if t.Logf("%d system calls", fewest); fewest > maxSystemCalls {
		t.Errorf("that is above the ceiling of %d:\n%s", maxSystemCalls, breakdown)
	}
}
