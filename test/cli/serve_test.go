package cli

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func TestServeDrainsOnASignalAndKillsOnASecond(t *testing.T) {
	t.Parallel()
	token := testenv.Tree(t, map[string]string{"token": "\ufeffsecret\r\n"}) + "/token"
	server, url, notes := harness.StartServer(t, "--token-file", token)
	request, _ := http.NewRequest(http.MethodPost, url+"/v1/jobs", strings.NewReader(`{"command": ["sleep", "999"], "announce": true}`))
	request.SetBasicAuth("", "secret")
	reply, err := http.DefaultTransport.RoundTrip(request)
	testenv.Check(t, err)
	defer reply.Body.Close()
	testenv.Check(t, server.Process.Signal(syscall.SIGTERM))
	for lines := bufio.NewScanner(notes); lines.Scan() && !strings.Contains(lines.Text(), "second signal"); {
		continue
	}
	testenv.Check(t, server.Process.Signal(syscall.SIGTERM))
	if text, _ := io.ReadAll(reply.Body); !strings.Contains(string(text), `"message":"canceled: the server was told to end"`) {
		t.Errorf("got %s", text)
	}
	harness.WantExit(t, server, 0)
}
