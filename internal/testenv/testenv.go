// Package testenv holds what tests share: prerequisites, deadlines, files and child processes.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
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

// Kernel returns the one that microVMs are to boot, for a test that is left out of a run with -short.
func Kernel(t testing.TB) string {
	t.Helper()
	Heavy(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("microVMs need amd64")
	}
	Program(t, "qemu-system-x86_64")
	installed, _ := filepath.Glob("/boot/vmlinuz-*")
	kernel := cmp.Or(os.Getenv("GOJAIL_TEST_KERNEL"), cmp.Or(installed...))
	if unix.Access(kernel, unix.R_OK) != nil {
		Missing(t, "a kernel, in /boot or named by GOJAIL_TEST_KERNEL")
	}
	return kernel
}
