package mcp

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/testenv"
)

// asServer, in the environment, makes the test binary the real command.
const asServer = "GOJAIL_TEST_MCP_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		_, run := Command("test")
		os.Exit(run(os.Args[1:]))
	}
	m.Run()
}

func serverCommand(t *testing.T, flags ...string) *exec.Cmd {
	t.Helper()
	testenv.Program(t, "python3")
	self, err := os.Executable()
	testenv.Check(t, err)
	command := exec.Command(self, append([]string{"--timeout", testenv.Patience().String(), "--jobs", "4"}, flags...)...)
	command.Env = append(os.Environ(), asServer+"=1", "XDG_STATE_HOME="+t.TempDir(), "XDG_DATA_HOME="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	return command
}

// A client is the Go SDK's, with a server of its own.
type client struct {
	*mcp.ClientSession
	t *testing.T
}

func connect(t *testing.T, flags ...string) client {
	t.Helper()
	command := serverCommand(t, flags...)
	command.Stderr = t.Output()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).
		Connect(t.Context(), &mcp.CommandTransport{Command: command, TerminateDuration: testenv.Patience()}, nil)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, session.Close()) })
	return client{session, t}
}

type reply struct {
	report
	*mcp.CallToolResult
	text string
}

func (c client) call(tool string, arguments object) (r reply) {
	c.t.Helper()
	var err error
	r.CallToolResult, err = c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	testenv.Check(c.t, err)
	structured, err := json.Marshal(r.StructuredContent)
	testenv.Check(c.t, err)
	testenv.Check(c.t, json.Unmarshal(structured, &r.report))
	r.text = r.Content[0].(*mcp.TextContent).Text
	return r
}

// want calls a tool, and expects the phrases in the text of its result.
func (c client) want(failure bool, tool string, arguments object, phrases ...string) reply {
	c.t.Helper()
	r := c.call(tool, arguments)
	if r.IsError != failure {
		c.t.Errorf("%.200v: want isError %v, got %.2000s", arguments, failure, r.text)
	}
	wantPhrases(c.t, r.text, phrases...)
	return r
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in %.2000s", phrase, text)
		}
	}
}

// A sleeper is an argument for sleep by which its process can be found. Should that outlive
// its jail it ends by itself, but only after the tests' patience has.
type sleeper string

func newSleeper() sleeper {
	return sleeper(fmt.Sprintf("%d.%09d", int(3*testenv.Patience().Seconds()), rand.IntN(1e9)))
}

func (s sleeper) code() string {
	return fmt.Sprintf("import subprocess; subprocess.run(['sleep', %q])", s)
}

func (s sleeper) running() bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(files, func(file string) bool {
		cmdline, _ := os.ReadFile(file)
		return strings.HasSuffix(string(cmdline), "sleep\x00"+string(s)+"\x00")
	})
}
