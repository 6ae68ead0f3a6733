package harness

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

// StartServer starts `gojail serve` on a free port, and returns its URL and the rest of its stderr.
func StartServer(t testing.TB, flags ...string) (_ *exec.Cmd, url string, notes io.Reader) {
	t.Helper()
	server := Command(t, append([]string{"serve", "--listen", "127.0.0.1:0", "--timeout", testenv.Patience().String()}, flags...)...)
	stderr, err := server.StderrPipe()
	testenv.Check(t, err)
	testenv.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	lines := bufio.NewReader(stderr)
	first, _ := lines.ReadString('\n')
	url, isServing := strings.CutPrefix(strings.TrimSpace(first), "gojail: serving at ")
	if !isServing {
		t.Fatalf("the first line is %q", first)
	}
	return server, url, lines
}
