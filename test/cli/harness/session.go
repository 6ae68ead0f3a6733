package harness

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

// A Session runs commands with --session. It is closed with the test.
type Session struct {
	Name string
	t    testing.TB
}

// NewSession returns one that has had no step.
func NewSession(t testing.TB) *Session {
	s := &Session{Name: fmt.Sprint("test-", os.Getpid(), "-", keepers.Add(1)), t: t}
	t.Cleanup(func() { _ = exec.Command(Binary, "--session", s.Name, "--close").Run() })
	return s
}

// Command takes the rest of a command line.
func (s *Session) Command(args ...string) *exec.Cmd {
	verb := 0
	if args[0] == "eval" {
		verb = 1
	}
	cmd := Command(s.t, slices.Insert(slices.Clone(args), verb, "--session", s.Name, "--timeout", testenv.Patience().String())...)
	cmd.Env = append(os.Environ(), s.owner())
	return cmd
}

func (s *Session) owner() string { return "TEST_SESSION=" + s.Name }

// Helpers lists those that are alive.
func (s *Session) Helpers() []int { return helpersOf("gojail-session", s.owner()) }
