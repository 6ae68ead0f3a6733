// Package harness runs the built gojail for black-box tests, and tells what it left behind
// from what the machine's other jails have.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

// Binary is the gojail under test: $GOJAIL, or else one that Main has built.
var Binary string

// Module is the checkout's root, from a package in test/.
const Module = "../.."

// Main is a package's TestMain.
func Main(m *testing.M) {
	home, err := os.MkdirTemp("", "gojail-test")
	must(err)
	defer os.RemoveAll(home)
	Binary, err = testenv.Gojail(Module, home+"/bin")
	must(err)
	os.Setenv("PATH", filepath.Dir(Binary)+":"+os.Getenv("PATH"))
	os.Setenv("XDG_STATE_HOME", home+"/state")
	os.Setenv("XDG_DATA_HOME", home+"/data")
	must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	// Under nohup, gojail would inherit the ignoring and honour it. A handler is not inherited.
	if signal.Ignored(unix.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), unix.SIGHUP)
	}
	defer enterOwnCgroups()()
	m.Run()
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("cannot set up the tests: %w", err))
	}
}

// DependOnSources keeps `go test` from reusing a result once the binary's source has changed.
// It must be called from a test.
var DependOnSources = sync.OnceFunc(func() { testenv.DependOnSources(Module) })

// Command returns a gojail that is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	DependOnSources()
	return exec.CommandContext(t.Context(), Binary, args...)
}
