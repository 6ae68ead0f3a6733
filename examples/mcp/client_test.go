package mcp_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

// GOJAIL_TEST_MCP_PYTHON names a Python that has the SDK, if python3 does not.
func TestThePythonSDKsClient(t *testing.T) {
	python := cmp.Or(os.Getenv("GOJAIL_TEST_MCP_PYTHON"), "python3")
	if exec.Command(python, "-I", "-c", "import mcp").Run() != nil {
		testenv.Missing(t, "the Python package mcp, in python3 or $GOJAIL_TEST_MCP_PYTHON")
	}
	bin := t.TempDir()
	build := exec.Command(testenv.Program(t, "go"), "build", "-buildvcs=false", "-o", bin, "../../cmd/gojail")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	// The SDK checks each result against its tool's output schema, if there is one.
	for _, flag := range []string{"--always-structured=false", "--always-structured"} {
		client := exec.Command(python, "client.py", filepath.Join(bin, "gojail"), flag,
			"--timeout", testenv.Patience().String())
		client.Stderr = t.Output()
		output, err := client.Output()
		testenv.Check(t, err)
		rest := string(output)
		for _, want := range []string{
			"tools: close_session edit_file read_file read_output run_code run_command show_changes stop_background write_file\n",
			"--- stdout ---\n2\nexit_code = 0\n",
			"[image/png, 67 bytes]\nexit_code = 0\n", "--- value ---\n5050\n",
			"wrote tick.sh", "status: running", "> stop_background\nstatus: canceled", `"notebook" is closed`,
			"> run_code failed\nstatus: timeout, exit code 124\n",
		} {
			var found bool
			if _, rest, found = strings.Cut(rest, want); !found {
				t.Fatalf("%s: want %q next, in\n%s", flag, want, output)
			}
		}
	}
}
