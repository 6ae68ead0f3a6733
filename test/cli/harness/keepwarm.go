package harness

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

// A Keeper runs commands with --keep-warm. It shares no helper with another, and ends its own with the test.
type Keeper struct {
	Binary, Idle string
	Flags        []string

	t     testing.TB
	owner string // a variable, which its helpers inherit
}

var keepers atomic.Int64

// KeepWarm returns a Keeper whose jails have these flags.
func KeepWarm(t testing.TB, flags ...string) *Keeper {
	DependOnSources()
	own := int64(os.Getpid())%1000*1000 + keepers.Add(1)
	k := &Keeper{Binary: Binary, Idle: "10m", t: t, owner: fmt.Sprint("TEST_KEEPER=", own)}
	k.Flags = append([]string{"--timeout", "0", "--tmpfs", fmt.Sprint("/dev/shm:size=", 1<<20+own)}, flags...)
	t.Cleanup(k.EndHelpers)
	return k
}

// Command takes the rest of a command line, from further flags on.
func (k *Keeper) Command(args ...string) *exec.Cmd {
	cmd := k.Cold(args...)
	cmd.Env = append(cmd.Env, "GOJAIL_KEEP_WARM="+k.Idle)
	return cmd
}

// Cold is Command without --keep-warm.
func (k *Keeper) Cold(args ...string) *exec.Cmd {
	words := slices.Concat(k.Flags, args)
	if args[0] == "eval" {
		words = slices.Concat(args[:1], k.Flags, args[1:])
	}
	cmd := exec.CommandContext(k.t.Context(), k.Binary, words...)
	cmd.Env = append(os.Environ(), k.owner)
	return cmd
}

// An Ending is what a caller sees of a run.
type Ending struct {
	ExitCode       int
	Stdout, Stderr string
}

// Run runs a command to its end.
func Run(cmd *exec.Cmd, stdin string) Ending {
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	_ = cmd.Run()
	return Ending{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// IsWarm is Python for that: a fork's parent is outside its jail.
const IsWarm = "__import__('os').getppid() == 0"

// AwaitWarm runs a command line that ends with a Python and its options, until that is a fork.
func (k *Keeper) AwaitWarm(python ...string) {
	k.t.Helper()
	testenv.Eventually(k.t, "a warm run", func() bool {
		end := Run(k.Command(append(slices.Clip(python), "-c", "print("+IsWarm+")")...), "")
		if end.ExitCode != 0 {
			k.t.Fatalf("%+v", end)
		}
		return end.Stdout == "True\n"
	})
}

// Helpers lists those that are alive.
func (k *Keeper) Helpers() []int { return helpersOf("gojail-warm", k.owner) }

func helpersOf(kind, owner string) []int {
	return slices.DeleteFunc(Descendants(os.Getpid()), func(pid int) bool {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
		return string(name) != kind+"\x00" || !strings.Contains(string(environment), owner+"\x00")
	})
}

// Signal signals the helpers.
func (k *Keeper) Signal(signal unix.Signal) {
	for _, pid := range k.Helpers() {
		_ = unix.Kill(pid, signal) // as the test's orphan, it keeps its number even if it has ended
	}
}

// EndHelpers returns when they have cleaned up.
func (k *Keeper) EndHelpers() {
	k.Signal(unix.SIGCONT)
	k.Signal(unix.SIGTERM)
	testenv.Eventually(k.t, "the helpers to end", func() bool { return len(k.Helpers()) == 0 })
}
