//go:build install

// Package install tries each way to install gojail, from a clone of the last commit. It needs
// the modules to be in the cache, and no network once node/node_modules is there.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

const (
	module   = "github.com/gojail/gojail"
	version  = "0.0.1-test.1"
	checkout = "../.."
)

// publicDir is a temporary directory that another user can enter, unlike t.TempDir.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "gojail-install-")
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, os.RemoveAll(dir)) })
	testenv.Check(t, os.Chmod(dir, 0o755))
	return dir
}

// shell runs a script in dir, with its arguments in $1, $2 and so on.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.Command("sh", append([]string{"-ec", "umask 022; " + script, "sh"}, args...)...)
	command.Env = append(os.Environ(), "GOPROXY=off", "GOFLAGS=", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file")
	command.Dir = dir
	return outputOf(t, command)
}

func outputOf(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func clone(t *testing.T, repository string) string {
	dir := t.TempDir()
	shell(t, repository, `git clone -q --no-tags . "$1"`, dir)
	return dir
}

// asUser runs a program as an ordinary user, in an empty home, with a plain environment.
func asUser(t *testing.T, program string, args ...string) string {
	t.Helper()
	home := publicDir(t)
	command := exec.Command(program, args...)
	command.Dir, command.Env = home, []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		const user = 4242
		testenv.Check(t, os.Chown(home, user, user))
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	}
	return outputOf(t, command)
}

// wantWorking uses the gojail in bin.
func wantWorking(t *testing.T, bin string) {
	t.Helper()
	testenv.Program(t, "/usr/bin/python3")
	gojail := filepath.Join(bin, "gojail")
	if got := asUser(t, gojail, "--", "python3", "-c", "import os; print(sum(range(1, 101)), os.getuid())"); got != "5050 65534" {
		t.Errorf("the job printed %q", got)
	}
	if got := asUser(t, "/bin/sh", "-c", `echo '{"id": 1, "code": "print(6 * 7)"}' | "$0" batch`, gojail); !strings.Contains(got, `"stdout":"42\n"`) {
		t.Errorf("the batch printed %q", got)
	}
	if got := asUser(t, gojail, "version"); !strings.HasPrefix(got, "gojail "+version+" ") {
		t.Errorf("the version is %q, want %s", got, version)
	}
	if got := asUser(t, gojail, "image", "--help"); !strings.Contains(got, "gojail image pull") {
		t.Errorf("the full build printed %q", got)
	}
}

// wantLinks uses the names that stand for a verb.
func wantLinks(t *testing.T, bin string) {
	t.Helper()
	for _, verb := range []string{"image", "mcp"} {
		if got := asUser(t, bin+"/gojail-"+verb, "--help"); !strings.Contains(got, "gojail "+verb+" ") {
			t.Errorf("gojail-%s printed %q", verb, got)
		}
	}
}
