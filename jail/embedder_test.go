package jail_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// buildEmbedder builds testdata/embedder as a module of its own, as docs/embedding.md tells users to.
func buildEmbedder(t *testing.T, env string, flags ...string) string {
	t.Helper()
	testenv.Heavy(t)
	checkout, err := filepath.Abs("..")
	testenv.Check(t, err)
	const module = "github.com/gojail/gojail"
	dir := testenv.Tree(t, map[string]string{
		"go.sum": testenv.Content(t, checkout, "go.sum"),
		"go.mod": strings.Replace(testenv.Content(t, checkout, "go.mod"), module, "example.com/embedder", 1) +
			fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, checkout),
	})
	testenv.Check(t, os.CopyFS(dir, os.DirFS("testdata/embedder")))
	build := exec.CommandContext(t.Context(), testenv.Program(t, "go"), append([]string{"build", "-buildvcs=false", "-o", "embedder"}, flags...)...)
	build.Dir, build.Env = dir, append(os.Environ(), env)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	binary := filepath.Join(dir, "embedder")
	testenv.Check(t, os.Chmod(binary, 0o700))
	return binary
}

const (
	describeInit = `grep -E '^(Threads|CapEff|Seccomp):' /proc/1/status`
	confinedInit = "Threads:\t1\nCapEff:\t0000000000000000\nSeccomp:\t2\n"
	entryPoint   = "-ldflags=-E=_rt0_gojail"
)

func TestEmbedder(t *testing.T) {
	for name, c := range map[string]struct {
		cgo   bool
		flags []string
	}{
		"pure Go":                    {},
		"cgo":                        {cgo: true},
		"not inlined":                {flags: []string{"-gcflags=github.com/gojail/gojail/internal/sandbox/pid1=-N -l"}}, // as for a debugger
		"entry point":                {flags: []string{entryPoint}},
		"entry point, cgo":           {cgo: true, flags: []string{entryPoint}},
		"entry point, race detector": {cgo: true, flags: []string{entryPoint, "-race"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := "CGO_ENABLED=0"
			if c.cgo {
				testenv.Program(t, "gcc")
				env = "CGO_ENABLED=1"
			}
			binary := buildEmbedder(t, env, c.flags...)
			// With its own streams closed, the jail's descriptors get the numbers 0 and 2.
			output, err := exec.CommandContext(t.Context(), "sh", "-c", `exec "$@" <&- 2>&-`, "sh", binary, "sh", "-c", describeInit).Output()
			if err != nil || string(output) != confinedInit {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

// A guest's init is the embedder, and has to find its libraries there.
func TestEmbedderWithCgoBootsAMicroVM(t *testing.T) {
	t.Parallel()
	kernel, _ := testenv.Kernel(t), testenv.Program(t, "gcc")
	embedder := exec.CommandContext(t.Context(), buildEmbedder(t, "CGO_ENABLED=1"), "sh", "-c", describeInit)
	embedder.Env = append(os.Environ(), "GUEST_KERNEL="+kernel)
	if output, err := embedder.CombinedOutput(); err != nil || string(output) != confinedInit {
		t.Errorf("%v: %s", err, output)
	}
}

// The gojail command forks its init at once on such arguments, but they are the embedder's own.
func TestEmbeddersArgumentsAreNotRead(t *testing.T) {
	t.Parallel()
	binary := buildEmbedder(t, "CGO_ENABLED=0", entryPoint)
	for _, args := range [][]string{{"run", "--", "x"}, {"eval"}, {"--allow-host", "a", "--", "x"}} {
		embedder := exec.CommandContext(t.Context(), binary, args...)
		embedder.Env = append(os.Environ(), "LOOK_FOR_CHILDREN=1")
		if output, err := embedder.CombinedOutput(); err != nil || string(output) != "no child processes\n" {
			t.Errorf("%q: %v: %s", args, err, output)
		}
	}
}

func TestExecutable(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"text": "x", "other": "#!/bin/sh\nexit 0\n"})
	own := filepath.Join(dir, "gojail")
	copying := exec.Command("cp", fmt.Sprintf("/proc/%d/exe", os.Getpid()), own) // in another process, or a fork could keep it busy
	testenv.Check(t, copying.Run())
	seconds := uniqueSeconds()
	mustStart(t, jail.Spec{Command: []string{"sleep", seconds}, Executable: own})
	if maps := procFile(parentOf(awaitSleeper(t, seconds)), "maps"); !strings.Contains(maps, own) {
		t.Errorf("init is another binary:\n%s", maps)
	}
	for _, name := range []string{"missing", "text", "other"} {
		result, err := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, Executable: filepath.Join(dir, name)})
		if wantEnd(t, result, jail.StatusError, 125); name != "other" && !strings.Contains(err.Error(), filepath.Join(dir, name)) {
			t.Errorf("%s is not named in: %v", name, err)
		}
	}
}
