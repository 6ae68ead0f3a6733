package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/testenv/tlstest"
)

const (
	credentials = "agent:canary"
	token       = "YWdlbnQ6Y2FuYXJ5"
)

// startSquid returns the address of a Squid that wants the credentials, alone knows inner.test, and reaches only loopback.
func startSquid(t *testing.T) string {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	program := testenv.Program(t, "squid")
	directory := must(os.MkdirTemp("", "squid")) // not t.TempDir: Squid gives up root, and must still get in
	t.Cleanup(func() { os.RemoveAll(directory) })
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	free.Close()
	for name, content := range map[string]string{
		"hosts": "127.0.0.1 inner.test blocked.test\n",
		"auth":  "#!/bin/sh\nwhile read -r line; do [ \"$line\" = 'agent canary' ] && echo OK || echo ERR; done\n",
		"conf": fmt.Sprintf(`http_port %s
			hosts_file %[2]s/hosts
			auth_param basic program /bin/sh %[2]s/auth
			acl known proxy_auth REQUIRED
			acl ours dstdomain -n inner.test 127.0.0.1
			http_access deny !known
			http_access allow ours
			http_access deny all
			dns_nameservers 127.0.0.1
			udp_incoming_address 127.0.0.1
			visible_hostname squid.test
			pinger_enable off
			cache deny all
			access_log none
			cache_log /dev/null
			pid_filename none
			netdb_filename none
			shutdown_lifetime 0 seconds
			`, address, directory),
	} {
		path := filepath.Join(directory, name)
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644), os.Chmod(directory, 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	squid := exec.Command(program, "-N", "-n", filepath.Base(directory), "-f", directory+"/conf")
	squid.Stderr = t.Output()
	if err := squid.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = squid.Process.Signal(syscall.SIGINT)
		_ = squid.Wait()
	})
	for range 2000 {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return address
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("Squid did not start")
	return ""
}

func TestThroughSquid(t *testing.T) {
	squid := startSquid(t)
	origin := newRig(t, Config{})
	secure := tlstest.NewAuthority(t).Serve(t, http.HandlerFunc(site))
	port, securePort := strings.TrimPrefix(origin.server, "127.0.0.1"), strings.TrimPrefix(secure.URL, "https://127.0.0.1")
	config := Config{
		Allow:    []string{"*.test" + port, "inner.test" + securePort},
		Pins:     []string{"pinned.test:127.0.0.1"},
		Upstream: "http://" + credentials + "@" + squid,
	}
	r := newRig(t, config)
	for _, host := range []string{"inner.test" + port, "pinned.test" + port} {
		same(t, r.open().ask(get("http://"+host+"/", "Proxy-Authorization: Basic eDp5")), "200 GET "+host+"/ ")
		same(t, r.open().ask(get("http://"+host+"/missing")), "404 GET "+host+"/missing ")
		same(t, r.tunnel(host).ask(get("/")), "200 GET "+host+"/ ")
	}
	conn := tls.Client(r.tunnel("inner.test"+securePort), &tls.Config{ServerName: "inner.test", InsecureSkipVerify: true})
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	has(t, string(must(io.ReadAll(conn))), "hello")
	lacks(t, r.happened(), "dial")

	blocked := "blocked.test" + port
	for _, request := range []string{get("http://" + blocked + "/"), connect(blocked)} {
		same(t, r.open().ask(request), "502 gojail: cannot reach "+blocked+": the upstream proxy answered 403\n")
	}
	has(t, r.open().ask("TRACE http://inner.test"+port+"/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n"), "403 gojail: TRACE")
	lacks(t, r.attempts(), token, "canary")

	config.Upstream = "http://agent:wrong@" + squid
	r = newRig(t, config)
	for _, request := range []string{get("http://inner.test" + port + "/"), connect("inner.test" + port)} {
		has(t, r.open().ask(request), "502 ", "407: check the USER:PASSWORD")
	}
}

func TestAnotherProxysErrorPageKeepsTheCredentials(t *testing.T) {
	upstream := listen(t, func(conn net.Conn) {
		request := must(http.ReadRequest(bufio.NewReader(conn)))
		sent := request.Header.Get("Proxy-Authorization")
		fmt.Fprint(conn, "HTTP/1.1 503 ", map[string]string{
			"/body":    "\r\n\r\n" + sent,
			"/escaped": "\r\n\r\nproxy-authorization%3A" + url.QueryEscape(strings.Join(strings.Split(sent, ""), "\n")),
			"/header":  "\r\nX-Debug: " + sent + "\r\n\r\n",
			"/status":  sent + "\r\n\r\n",
			"/broken":  "\r\n" + sent + "\r\n\r\n",
			"/packed":  "\r\nContent-Encoding: gzip\r\n\r\n",
			"/large":   "\r\n\r\n" + strings.Repeat(" ", maxErrorPage) + sent,
			"":         sent + "\r\n\r\n" + sent,
		}[request.URL.Path])
	})
	r := newRig(t, Config{Allow: []string{"a.test"}, Upstream: "http://" + credentials + "@" + upstream})
	for request, want := range map[string]string{
		get("http://a.test/body"): "withheld", get("http://a.test/escaped"): "withheld", get("http://a.test/header"): "withheld",
		get("http://a.test/packed"): "withheld", get("http://a.test/large"): "withheld", connect("a.test:443"): "answered 503",
		get("http://a.test/status"): "withheld", get("http://a.test/broken"): "malformed",
	} {
		c := r.open()
		_, _ = io.WriteString(c, request)
		_ = c.CloseWrite()
		answer := string(must(io.ReadAll(c)))
		has(t, answer, want)
		lacks(t, answer, token)
	}
}

func TestOnlyTheNamedUpstreamIsUsedAndNeedsNoDNS(t *testing.T) {
	upstream := newRig(t, Config{})
	t.Setenv("HTTP_PROXY", "http://"+upstream.server)
	same(t, newRig(t, allow("a.ok.test")).open().ask(get("http://a.ok.test/")), "200 GET a.ok.test/ ")
	same(t, upstream.happened(), "")

	r := newRig(t, Config{Allow: []string{"a.test"}, Upstream: "http://" + upstream.server}, func(r *rig) {
		r.network.lookup = hangingLookup
	})
	has(t, r.open().ask(get("http://a.test/")), "200 ")
	same(t, upstream.happened(), "serve a.test")
}

func TestAnHTTPSUpstream(t *testing.T) {
	authority := tlstest.TrustedAuthority(t)
	upstream := authority.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		same(t, request.Header.Get("Proxy-Authorization"), "Basic "+token)
		if request.Method != http.MethodConnect {
			fmt.Fprint(w, request.RequestURI)
			return
		}
		conn, buffered, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n", request.Host, must(http.ReadRequest(buffered.Reader)).RequestURI)
	}))
	r := newRig(t, Config{Allow: []string{"a.ok.test"}, Upstream: strings.Replace(upstream.URL, "//", "//"+credentials+"@", 1)})
	same(t, r.open().ask(get("http://a.ok.test/x")), "200 http://a.ok.test/x")
	same(t, r.tunnel("a.ok.test:80").ask(get("/x")), "200 a.ok.test:80/x")

	untrusted := tlstest.NewAuthority(t).Serve(t, http.NotFoundHandler())
	r = newRig(t, Config{Allow: []string{"a.ok.test"}, Upstream: untrusted.URL})
	has(t, r.open().ask(get("http://a.ok.test/")), "502 ", "SSL_CERT_FILE")
}
