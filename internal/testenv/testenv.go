// Package testenv holds what tests share: prerequisites, deadlines, files and child processes.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Missing skips the test, or fails it in CI, where every prerequisite is installed.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of a program that the test cannot do without.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Reached is logged by a test whose probe ran in a jail, so that test/mutate can tell a missing
// wall from a jail that did not start.
const Reached = "the probe was reached"
