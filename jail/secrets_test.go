package jail_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/testenv/tlstest"
	"github.com/gojail/gojail/jail"
)

const canary = "canary-8841-0123456789-value"

var (
	trustOnce sync.Once
	trusted   tlstest.Authority
)

// privateSite serves those who send the canary, at api.ok.test. This process and its children trust it, and have the secret.
func privateSite(t *testing.T, handler http.Handler) (_ jail.Spec, host string) {
	trustOnce.Do(func() {
		trusted = tlstest.NewAuthority(t)
		file := testHome + "/authority.pem"
		testenv.Check(t, errors.Join(os.WriteFile(file, []byte(testenv.Content(t, trusted.File)), 0o644),
			os.Setenv("SSL_CERT_FILE", file), os.Setenv("API_TOKEN", canary)))
	})
	server := trusted.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != canary && r.Header.Get("Authorization") != "Bearer "+canary {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	host = fmt.Sprint("api.ok.test:", server.Listener.Addr().(*net.TCPAddr).Port)
	return jail.Spec{Env: []string{"HOST=" + host}, Network: jail.Network{
		AddHosts: []string{"api.ok.test:127.0.0.1"}, Secrets: []jail.Secret{{Name: "API_TOKEN", Value: canary, Hosts: []string{host}}},
	}}, host
}

var echoCredentials = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })

const callPrelude = `
import os, urllib.request
def call(path="/", method="GET"):
    headers = {"Authorization": "Bearer " + os.environ["API_TOKEN"]}
    try:
        return urllib.request.urlopen(urllib.request.Request("https://" + os.environ["HOST"] + path, None, headers, method=method)).read().decode()
    except urllib.error.HTTPError as error:
        return error.code
`

func TestASecretIsUsedAndNeverHeld(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		spec, host := privateSite(t, echoCredentials)
		spec.Env, spec.Audit = append(spec.Env, "API_TOKEN="+canary), t.TempDir()+"/audit.jsonl"
		result := via.probe(t, spec, callPrelude+`
import glob, re
same(call("/a?b"), "Bearer " + os.environ["API_TOKEN"])
value = re.compile(rb"canary-\d{4}-\d{10}")
assert not value.search(os.environ["API_TOKEN"].encode())
for name in glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline") + glob.glob("/etc/gojail-tls/*"):
    try:
        content = open(name, "rb").read()
    except OSError:
        continue
    assert not value.search(content) and b"PRIVATE" + b" KEY" not in content, name
refused((errno.EROFS,), open, os.environ["SSL_CERT_FILE"], "a")
same(read("/etc/ssl/certs/ca-certificates.crt"), read(os.environ["SSL_CERT_FILE"]))
assert read(os.environ["SSL_CERT_FILE"]).count("BEGIN CERTIFICATE") > 10
`)
		c := result.Connections[0]
		if want := (jail.Connection{Host: "api.ok.test", Port: c.Port, Allowed: true, Method: "GET", Path: "/a", Secret: "API_TOKEN"}); c != want {
			t.Errorf("the connection is %+v", c)
		}
		log := testenv.Content(t, spec.Audit)
		for _, want := range []string{`"secrets":["API_TOKEN=` + host, `"secrets_sent":[{"name":"API_TOKEN","host":"api.ok.test"`} {
			if !strings.Contains(log, want) || strings.Contains(log+fmt.Sprint(result), canary) {
				t.Errorf("the log lacks %s, or it or the result has the value: %s", want, log)
			}
		}
	}, gvisorRoute) // which has no network
}

func TestASecretStaysWithItsHost(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	note := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen.Store(r.Header.Get("Authorization"), true) })
	spec, _ := privateSite(t, note)
	plain := httptest.NewServer(note)
	defer plain.Close()
	at := func(name string, server *httptest.Server) string {
		return fmt.Sprint(name, ".ok.test:", server.Listener.Addr().(*net.TCPAddr).Port)
	}
	unencrypted, unproved := at("api", plain), at("api", tlstest.NewAuthority(t).Serve(t, note))
	other := at("other", trusted.Serve(t, note))
	network := &spec.Network
	network.Secrets[0].Hosts, network.AllowURLs = []string{unencrypted, unproved}, []string{"https://" + other + "/*"}
	network.AddHosts = append(network.AddHosts, "other.ok.test:127.0.0.1")
	testenv.Program(t, "curl")
	spec.Command = shell(`curl -s -w '%{http_code} ' -H "Authorization: $API_TOKEN" -o /dev/null http://` + unencrypted +
		" -o /dev/null https://" + unproved + " -o /dev/null https://" + other)
	result := mustRun(t, spec)
	t.Log(testenv.Reached)
	wantOutput(t, result, "200 502 200 ")
	wantHint(t, result, "got the placeholder of API_TOKEN")
	if _, isSeen := seen.Load(canary); isSeen {
		t.Error("the value was sent")
	}
}

func TestURLRulesNarrowAHost(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		spec, host := privateSite(t, echoCredentials)
		spec.Network.AllowURLs = []string{"GET https://" + host + "/me/*"}
		result := via.probe(t, spec, callPrelude+`
assert call("/me/a").startswith("Bearer gojail")
same([call("/me/a", "DELETE"), call("/you/a"), call("/me/../you/a")], [403] * 3)
`)
		wantHint(t, result, "--allow-url 'DELETE https://"+host+"/me/a'")
	}, gvisorRoute)
}

func TestAValueThatWouldEnterTheJailIsRefused(t *testing.T) {
	t.Parallel()
	spec, _ := privateSite(t, echoCredentials)
	pool := openPool(t, spec, jail.PoolOptions{Jobs: 1})
	for _, job := range []jail.Job{
		{Command: []string{"echo", "Bearer " + canary}}, {Code: "#" + canary}, {Code: "1", Env: []string{"URL=me:" + canary + "@"}},
		{Code: "1", Files: map[string][]byte{".netrc": []byte(canary)}}, {Code: "1", Labels: map[string]string{"a": canary}},
		{Reply: "```python\n#" + canary + "\n```"}, {Code: "1", Session: "a", Env: []string{"A=" + canary}},
	} {
		_, err := pool.Run(t.Context(), job)
		if strings.Contains(wantError[*jail.SpecError](t, err, "value of the secret API_TOKEN").Error(), canary) {
			t.Error(err)
		}
	}
	step, _ := pool.Run(t.Context(), jail.Job{Session: "a", Env: []string{"API_TOKEN=" + canary}, Code: "import os; print(os.environ['API_TOKEN'][:6])"})
	wantOutput(t, step, "gojail\n")

	spec.Command = []string{"true"}
	text, err := jail.Explain(spec)
	if err != nil || strings.Contains(text, canary) || !strings.Contains(text, "API_TOKEN, in headers to api.ok.test") {
		t.Error(text, err)
	}
}

func TestAPolicySeesRequestsAndNoValue(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "opa")
	spec, host := privateSite(t, echoCredentials)
	spec.Policy = testenv.Tree(t, map[string]string{"p.rego": `package gojail
default allow := false
allow if {
	input.action == "run"
	input.allow_hosts == ["` + host + `"]
	input.secrets == [{"name": "API_TOKEN", "hosts": input.allow_hosts}]
	not regex.match("canary-[0-9]", json.marshal(input))
}
allow if [input.action, input.method, input.path] == ["connect", "GET", "/a"]
`}) + "/p.rego"
	coldRoute.probe(t, spec, callPrelude+`same([call("/a?q")[:6], call("/a", "PUT"), call("/b")], ["Bearer", 403, 403])`)
}

func privateRegistries(t *testing.T) http.Handler {
	repositories := t.TempDir()
	testenv.Check(t, exec.Command("git", "init", "-q", "--bare", repositories+"/r.git").Run())
	mux := http.NewServeMux()
	backend := &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}}
	mux.HandleFunc("/git/", func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // which package cgi refuses, and git uses for a large push
		testenv.Check(t, http.NewResponseController(w).EnableFullDuplex())
		backend.ServeHTTP(w, r)
	})
	mux.HandleFunc("/pip/hello/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!DOCTYPE html><a href="hello-1.0-py3-none-any.whl">hello</a>`)
	})
	mux.HandleFunc("/pip/hello/hello-1.0-py3-none-any.whl", func(w http.ResponseWriter, _ *http.Request) {
		wheel := zip.NewWriter(w)
		defer wheel.Close()
		for name, content := range map[string]string{
			"hello.py": "print('hello')", "hello-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1.0\n",
			"hello-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "hello-1.0.dist-info/RECORD": "",
		} {
			file, _ := wheel.Create(name)
			fmt.Fprint(file, content)
		}
	})
	mux.HandleFunc("/npm/", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"name": "@me/p", "dist-tags": map[string]string{"latest": "1.0.0"},
			"versions": map[string]any{"1.0.0": map[string]string{"name": "@me/p", "version": "1.0.0", "description": "hello"}}})
	})
	mux.HandleFunc("/go/a.test/m/@v/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"Version": "v1.0.0-hello"}`) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	return mux
}

func TestRealClientsUseASecret(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ tool, script string }{
		"curl": {"curl", `curl -sSf -H "Authorization: Bearer $API_TOKEN" https://$HOST/`},
		"wget": {"wget", `wget -qO- --user me --password $API_TOKEN https://$HOST/`},
		"git": {"git", `url=https://me:$API_TOKEN@$HOST/git/r.git; git clone -q $url a; cd a; echo hello > f
			head -c 3000000 /dev/urandom > large; git add .; git commit -qm m; git push -q origin HEAD; git clone -q $url b; cat b/f`},
		"pip": {"python3", `python3 -m pip install -q --disable-pip-version-check --target lib --index-url https://me:$API_TOKEN@$HOST/pip hello
			python3 lib/hello.py`},
		"npm": {"npm", `echo "//$HOST/npm/:_authToken=$API_TOKEN" > .npmrc
			npm view @me/p description --registry https://$HOST/npm/ --no-update-notifier --fetch-retries 0`},
		"requests": {"python3", `python3 -c "import requests; print(requests.get('https://$HOST/', auth=('me', '$API_TOKEN')).text.strip())"`},
		"fetch": {"node", `node -e "fetch('https://$HOST/', {headers: {authorization: 'Bearer $API_TOKEN'}})
			.then(r => r.text()).then(text => console.log(text.trim()))"`},
		"go": {"go", `GOFLAGS=-mod=mod GONOSUMDB=a.test GOPROXY=https://me:$API_TOKEN@$HOST/go go list -m -f '{{slice .Version 7}}' a.test/m@v1.0.0-hello`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := testenv.Program(t, c.tool)
			if name == "fetch" && exec.Command(program, "--use-env-proxy", "-e", "0").Run() != nil {
				testenv.Missing(t, "Node 24, whose fetch honours a proxy")
			}
			spec, host := privateSite(t, privateRegistries(t))
			spec.Command, spec.Tools, spec.Limits.Memory = shell(c.script), []string{c.tool}, 1<<30
			spec.Network.AllowURLs = []string{"GET,POST https://" + host + "/*"}
			result := mustRun(t, spec)
			wantOutput(t, result, "hello\n")
			if len(result.Hints) > 0 || !slices.ContainsFunc(result.Connections, func(c jail.Connection) bool { return c.Secret != "" }) {
				t.Error(describe(result), result.Connections)
			}
		})
	}
	t.Run("urllib", func(t *testing.T) {
		testenv.OnEachPython(t, func(t *testing.T, python string) {
			spec, _ := privateSite(t, echoCredentials)
			spec.Python, spec.Code = python, callPrelude+"print(call()[:13])"
			wantOutput(t, mustRun(t, spec), "Bearer gojail\n")
		})
	})
}

func TestAClientThatPinsGetsAHint(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	for _, pin := range []string{"--pinnedpubkey sha256//" + strings.Repeat("A", 43) + "=", "--capath /tmp --cacert /own.pem"} {
		spec, _ := privateSite(t, echoCredentials)
		spec.Command, spec.Volumes = shell("curl -sS "+pin+" https://$HOST/"), volume(os.Getenv("SSL_CERT_FILE"), "/own.pem", "")
		wantHint(t, mustRun(t, spec), "pin no certificate")
	}
}

func TestATreeKeepsItsOwnAuthoritiesAndLendsNoHostFile(t *testing.T) {
	t.Parallel()
	const bundle = "etc/ssl/certs/ca-certificates.crt"
	hosts := testenv.Tree(t, map[string]string{"file": "the host's"}) + "/file"
	for want, plant := range map[string]func(name string) error{
		"own\n-----BEGIN": func(name string) error { return os.WriteFile(name, []byte("own"), 0o644) },
		"\n-----BEGIN":    func(name string) error { return os.Symlink(hosts, name) },
		"\n-----BEGIN C":  func(name string) error { return syscall.Mkfifo(name, 0o644) },
	} {
		spec, _ := privateSite(t, echoCredentials)
		spec.RootFS = testenv.Tree(t, map[string]string{"etc/ssl/certs/other": ""})
		installBusybox(t, spec.RootFS)
		testenv.Check(t, plant(spec.RootFS+"/"+bundle))
		spec.Command = shell("[ -f /" + bundle + " ] && cat /" + bundle + " || cat $SSL_CERT_FILE")
		if result := mustRun(t, spec); !strings.HasPrefix(result.Stdout, want) {
			t.Error(describe(result))
		}
	}
}
