package egress

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/testenv/tlstest"
)

// site answers each client with the least that makes it print "hello".
func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/pip/hello/":
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, `<a href="hello-1.0-py3-none-any.whl">hello</a>`)
	case "/npm/p":
		fmt.Fprint(w, `{"name":"p","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"p","version":"1.0.0","description":"hello"}}}`)
	case "/git/info/refs":
		fmt.Fprint(w, strings.Repeat("1", 40), "\trefs/heads/hello\n")
	case "/git/HEAD":
		fmt.Fprint(w, "ref: refs/heads/hello\n")
	default:
		fmt.Fprint(w, "hello")
	}
}

func TestRealClientsNeedOnlyTheEnvironment(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	secure, plain := authority.Serve(t, http.HandlerFunc(site)), httptest.NewServer(http.HandlerFunc(site))
	t.Cleanup(plain.Close)
	for name, c := range map[string]struct{ needs, script string }{
		"curl":     {"curl --version", `curl -sSf "$URL"`},
		"git":      {"git --version", `git ls-remote "$URL/git"`},
		"pip":      {"python3 -m pip --version", `python3 -m pip index versions hello --index-url "$URL/pip" --trusted-host a.ok.test --retries 0 --disable-pip-version-check`},
		"npm":      {"npm --version", `npm view p description --registry "$URL/npm" --no-update-notifier --fetch-retries 0`},
		"urllib":   {"python3 -V", `python3 -c "import urllib.request as u; print(u.urlopen('$URL').read())"`},
		"requests": {"python3 -c 'import requests'", `python3 -c "import requests; print(requests.get('$URL').text)"`},
		"fetch":    {"node --use-env-proxy -e 0", `node -e "fetch('$URL').then(r => r.text()).then(console.log)"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if exec.Command("sh", "-c", c.needs).Run() != nil {
				testenv.Missing(t, "`"+c.needs+"` to work")
			}
			port := func(s *httptest.Server) string { return strconv.Itoa(s.Listener.Addr().(*net.TCPAddr).Port) }
			rules := must(Parse(Config{Allow: []string{"a.ok.test:" + port(secure), "a.ok.test:" + port(plain)}, Pins: []string{"a.ok.test:127.0.0.1"}}))
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			defer listener.Close()
			proxy := must(rules.Serve(must(listener.(*net.TCPListener).File()), nil))
			defer proxy.Close()

			env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "PIP_CONFIG_FILE=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}
			for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"} {
				env = append(env, name+"="+authority.File)
			}
			for _, variable := range rules.Env() {
				env = append(env, strings.Replace(variable, "127.0.0.1:"+strconv.Itoa(Port), listener.Addr().String(), 1))
			}
			for url, proxied := range map[string]bool{"https://a.ok.test:" + port(secure): true, "http://a.ok.test:" + port(plain): true, plain.URL: false} {
				command := exec.CommandContext(t.Context(), "sh", "-c", c.script)
				command.Env, command.Dir = append(env, "URL="+url), t.TempDir()
				output, err := command.CombinedOutput()
				attempts, _ := proxy.Take()
				if err != nil || !strings.Contains(string(output), "hello") || len(attempts) > 0 != proxied || proxy.Refused() > 0 {
					t.Errorf("%s: %v, %v\n%s", url, err, attempts, output)
				}
			}
		})
	}
}
