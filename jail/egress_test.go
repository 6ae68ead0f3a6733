package jail_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/testenv/tlstest"
	"github.com/gojail/gojail/jail"
)

// A site is an HTTPS server on loopback, and a Spec that opens it as api.ok.test. It also
// answers to other.ok.test, which is pinned to it but not allowed.
type site struct {
	spec jail.Spec
	port int
	hits atomic.Int32
}

func newSite(t *testing.T) *site {
	s, authority := &site{}, tlstest.NewAuthority(t)
	server := authority.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.hits.Add(1)
		_, _ = io.WriteString(w, "pong")
	}))
	testenv.Check(t, os.Chmod(authority.File, 0o644))
	s.port = server.Listener.Addr().(*net.TCPAddr).Port
	s.spec = jail.Spec{
		Network: jail.Network{AllowHosts: []string{fmt.Sprint("api.ok.test:", s.port)}, AddHosts: []string{"api.ok.test:127.0.0.1", "other.ok.test:127.0.0.1"}},
		Volumes: volume(authority.File, "/ca.pem", ""), Env: []string{"SSL_CERT_FILE=/ca.pem", fmt.Sprint("PORT=", s.port)},
	}
	return s
}

const fetchPrelude = `
import urllib.request
port = int(os.environ["PORT"])
def fetch(name):
    try:
        return urllib.request.urlopen(f"https://{name}.ok.test:{port}/").read().decode()
    except OSError as error:
        return "refused" if "403" in str(error) else str(error)
`

func TestEgressOpensOnlyTheAllowedHost(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		s := newSite(t)
		result := via.probe(t, s.spec, fetchPrelude+`
same((fetch("api"), fetch("other")), ("pong", "refused"))
same([name for _, name in socket.if_nameindex()], ["lo"])
refused((errno.ECONNREFUSED,), socket.socket().connect, ("127.0.0.1", port))
`)
		wantHint(t, result, "--allow-host other.ok.test")
		for i := range result.Connections {
			result.Connections[i].Reason = ""
		}
		if want := []jail.Connection{{Host: "api.ok.test", Port: s.port, Allowed: true}, {Host: "other.ok.test", Port: s.port}}; !slices.Equal(result.Connections, want) || s.hits.Load() != 1 {
			t.Errorf("%d requests arrived, and the connections are %+v", s.hits.Load(), result.Connections)
		}
	}, gvisorRoute) // which has no network
}

func TestEgressWithCurl(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	spec := newSite(t).spec
	spec.Command = shell(`curl -sS --cacert /ca.pem https://api.ok.test:$PORT/`)
	wantOutput(t, mustRun(t, spec), "pong")
}

func TestEgressLeavesTheJailsLoopbackDirect(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	spec := newSite(t).spec
	spec.Code = testenv.Content(t, "testdata/programs/http_loopback.py")
	result := mustRun(t, spec)
	if wantOutput(t, result, "ok\n"); len(result.Connections) > 0 {
		t.Error(describe(result))
	}
}

func TestUpstreamCredentialsStayOutside(t *testing.T) {
	t.Parallel()
	result := mustRun(t, jail.Spec{
		Network: jail.Network{AllowHosts: []string{"a.test"}, UpstreamProxy: "http://user:hunter2@proxy.test:3128"},
		Command: shell(`env | grep -c -e hunter2 -e proxy.test || [ -n "$https_proxy" ]`),
	})
	wantOutput(t, result, "0\n")
}

func TestAbandonedRequestsFreeTheirSlots(t *testing.T) {
	const code = fetchPrelude + `
def ask():
    client = socket.create_connection(("127.0.0.1", 61080))
    client.sendall(f"GET http://api.ok.test:{os.environ['SLOW']}/ HTTP/1.0\r\n\r\n".encode())
    same(client.recv(999)[:12], b"HTTP/1.1 200")
    return client
patient = ask()
patient.shutdown(socket.SHUT_WR)
for _ in range(255):
    ask().close()
same(fetch("api"), "pong")
urllib.request.urlopen(f"http://api.ok.test:{os.environ['SLOW']}/finish")
print(patient.recv(99).decode())
`
	onEachNetworkedRoute(t, func(t *testing.T, run codeRunner) {
		finish := make(chan struct{})
		slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/finish" {
				close(finish)
				return
			}
			w.(http.Flusher).Flush()
			select {
			case <-finish:
				_, _ = io.WriteString(w, "late")
			case <-t.Context().Done():
			}
		}))
		t.Cleanup(slow.Close)
		spec, port := newSite(t).spec, slow.Listener.Addr().(*net.TCPAddr).Port
		spec.Network.AllowHosts = append(spec.Network.AllowHosts, fmt.Sprint("api.ok.test:", port))
		spec.Env = append(spec.Env, fmt.Sprint("SLOW=", port))
		wantOutput(t, run(spec, code), "late\n")
	})
}

// A codeRunner runs Python code, after the prelude, under a Spec.
type codeRunner func(spec jail.Spec, code string) jail.Result

// onEachNetworkedRoute runs a test cold, warm and in a session. gVisor has no network.
func onEachNetworkedRoute(t *testing.T, test func(t *testing.T, run codeRunner)) {
	onEachRoute(t, func(t *testing.T, via route) {
		test(t, func(spec jail.Spec, code string) jail.Result { return via.open(t, spec)(code) })
	}, gvisorRoute)
	t.Run("session", func(t *testing.T) {
		t.Parallel()
		test(t, func(spec jail.Spec, code string) jail.Result {
			spec.Env = append(spec.Env, fmt.Sprint("PATIENCE=", testenv.Patience().Seconds()))
			pool, err := jail.NewPool(t.Context(), patient(spec), jail.PoolOptions{})
			mustHaveRun(t, err)
			defer pool.Close()
			result, err := pool.Run(t.Context(), jail.Job{Session: "s", Code: probePrelude + code})
			mustHaveRun(t, err)
			return result
		})
	})
}

// The hello is OpenSSL's own, with a decoy added. That spoils the handshake's end, but not the server's first answer.
const sendDecoyECH = `
import ssl
hello = ssl.MemoryBIO()
try:
    ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="api.ok.test").do_handshake()
except ssl.SSLWantReadError:
    hello = hello.read()[9:]
def vector(size, content):
    return len(content).to_bytes(size, "big") + content
at = 34
for size in 1, 2, 1:
    at += size + int.from_bytes(hello[at:at + size], "big")
decoy = b"\xfe\x0d" + vector(2, bytes([0, 0, 1, 0, 1, 7]) + vector(2, os.urandom(32)) + vector(2, os.urandom(144)))
client = socket.create_connection(("127.0.0.1", 61080))
client.sendall(f"CONNECT api.ok.test:{os.environ['PORT']} HTTP/1.1\r\n\r\n".encode())
client.recv(99)
client.sendall(b"\x16\3\1" + vector(2, b"\1" + vector(3, hello[:at] + vector(2, hello[at + 2:] + decoy))))
print({21: "alert", 22: "hello"}[client.recv(1)[0]])
`

func TestDecoyECHNeedsItsFlag(t *testing.T) {
	onEachNetworkedRoute(t, func(t *testing.T, run codeRunner) {
		spec := newSite(t).spec
		result := run(spec, sendDecoyECH)
		wantOutput(t, result, "alert\n")
		wantHint(t, result, "--allow-ech")
		spec.Network.AllowECH = true
		wantOutput(t, run(spec, sendDecoyECH), "hello\n")
	})
}

func TestBusyBoxIsToldWhyHTTPSFails(t *testing.T) {
	busybox := testenv.Program(t, "busybox")
	const remedy = "use a client that sends CONNECT, such as curl, GNU wget or Python"
	code := fmt.Sprintf(`
import subprocess
for host in "api.ok.test:" + os.environ["PORT"], "other.ok.test":
    subprocess.run([%q, "wget", "-qO-", f"https://{host}/"])
`, busybox)
	onEachNetworkedRoute(t, func(t *testing.T, run codeRunner) {
		s := newSite(t)
		result := run(s.spec, code)
		wantHint(t, result, remedy+", and allow the host with --allow-host other.ok.test")
		got := result.Connections
		if !strings.Contains(result.Stderr, remedy+"\n") || len(got) != 2 || got[0].Port != s.port ||
			got[1].Port != 443 || got[0].Allowed || !strings.HasSuffix(got[0].Reason, remedy) || s.hits.Load() != 0 {
			t.Errorf("%s\n%+v", describe(result), got)
		}
	})
}
