package policy

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/testenv/tlstest"
)

const trustedOnly = "package gojail\ndefault allow := false\nallow if input.labels.agent == \"trusted\"\n"

func agent(name string) Input { return Input{Action: "run", Labels: map[string]string{"agent": name}} }

func write(t testing.TB, rego string) string {
	t.Helper()
	testenv.Program(t, "opa")
	path := filepath.Join(t.TempDir(), "a:b policy.txt")
	if err := os.WriteFile(path, []byte(rego), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t testing.TB, source string) *Engine {
	t.Helper()
	engine, err := Open(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(engine.Close)
	return engine
}

// expect checks that the outcome, written as "true [reasons]" or "error: message", contains want.
func expect(t *testing.T, engine *Engine, input Input, want string) {
	t.Helper()
	decision, err := engine.Decide(t.Context(), input)
	got := fmt.Sprint(decision.Allow, decision.Reasons)
	if err != nil {
		got = fmt.Sprint("error: ", err)
	}
	if !strings.Contains(got, want) || err != nil && decision.Allow {
		t.Errorf("%+v: got %.300s, want %s", input, got, want)
	}
}

func TestConcurrentDecisions(t *testing.T) {
	engine := open(t, write(t, "\ufeff# comment\r"+strings.ReplaceAll(trustedOnly, "\n", "\r\n")))
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { expect(t, engine, agent("trusted"), "true []") })
		all.Go(func() { expect(t, engine, agent("other"), "false []") })
	}
	all.Wait()
}

func TestOnlyTrueAllows(t *testing.T) {
	engine := open(t, write(t, `package gojail
		allow := "true" if input.code == "string"
		Allow := true
		allow := true if input.code == "conflict"
		allow := false if input.code == "conflict"
		allow if { input.code == "builtin"; not to_number(input.code) > 1 }
		allow if { input.code == "slow"; some a in numbers.range(1, 30000); some b in numbers.range(1, 30000); a + b < 0 }
		reasons contains "a\u001b[2J\nb" if input.code == "escape"
		filler := numbers.range(1, 200000) if input.code == "large"`))
	for code, want := range map[string]string{
		"":         "false [the policy leaves `allow` undefined]",
		"string":   "false [the policy's `allow` is not a boolean]",
		"conflict": "eval_conflict_error",
		"builtin":  "line 6: eval_builtin_error",
		"escape":   `false [a\x1b[2J\nb `,
		"large":    "larger than 1024 KiB",
	} {
		expect(t, engine, Input{Code: code}, want)
	}
	engine.timeout = 50 * time.Millisecond
	expect(t, engine, Input{Code: "slow"}, "no decision within")
	expect(t, open(t, write(t, "package other\nallow := true")), Input{}, "false [the policy is undefined: it must be in `package gojail`]")
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	for source, want := range map[string]string{
		write(t, "package gojail\n\nallow if nope(1)"): "line 3: rego_type_error: undefined function nope",
		write(t, "not rego {"):                         "rego_parse_error",
		write(t, ""):                                   "does not compile",
		write(t, "\xff\xfep\x00"):                      "save it as UTF-8",
		write(t, strings.Repeat("#", maxPolicy+1)):     "larger than 4 MiB",
		t.TempDir():                                    "is a directory",
		"missing.rego":                                 "no such file",
		"ftp://a.test":                                 "http[s]://",
	} {
		if _, err := Open(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	path := write(t, trustedOnly)
	t.Setenv("PATH", "")
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "install Open Policy Agent") {
		t.Error(err)
	}
}

func TestInputHasEveryFieldAndNoNull(t *testing.T) {
	got, err := json.Marshal(Input{Action: "run", User: User{1000, "u"},
		History: History{Runs: []PastRun{{Status: "denied", DeniedConnections: 2, Count: 3}},
			CurrentDeniedConnections: 4}})
	want := `{"action":"run","labels":{},"command":[],"code":"","language":"","stage":"",` +
		`"workdir":"","session":"","fork":"","background":false,"files":[],"fetch":[],"diff":false,"ports":[],` +
		`"limits":{"memory_bytes":0,"pids":0,"cpus":0,"cpu_time_ms":0,"timeout_ms":0},"volumes":[],"allow_hosts":[],` +
		`"allow_urls":[],"secrets":[],"host":"","port":0,"method":"","path":"",` +
		`"history":{"runs":[{"time":"0001-01-01T00:00:00Z","status":"denied","labels":{},` +
		`"denied_connections":2,"count":3}],` +
		`"current_denied_connections":4,"denied_runs":3,"denied_connections":6,"denials":9},"user":"u","uid":1000}`
	if err != nil || string(got) != want {
		t.Errorf("%s, %v", got, err)
	}
}

// The server is the real OPA, behind a gateway that gives it a port and checks a token.
func TestURL(t *testing.T) {
	private := open(t, write(t, trustedOnly)).private
	opa := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "opa" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return private.Dial(ctx) }},
	}
	gateway := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, packagePath, http.StatusTemporaryRedirect)
		case r.URL.Path == "/page":
			_, _ = io.WriteString(w, "<html>")
		default:
			opa.ServeHTTP(w, r)
		}
	})
	plain := httptest.NewServer(gateway)
	defer plain.Close()
	authority := tlstest.TrustedAuthority(t)
	for _, bare := range []string{plain.URL, authority.Serve(t, gateway).URL} {
		url := strings.Replace(bare, "//", "//:secret@", 1)
		for path, want := range map[string]string{
			"": "true []", "/": "true []", "/v1/data/gojail": "true []", "/v1/data/gojail/?pretty=true": "true []",
			"/v1/data/other":        "false [the policy is undefined",
			"/v1/data/gojail/allow": "false [the policy's URL names a rule",
			"/moved":                "error: the policy " + bare + "/moved failed: the server answered 307",
			"/page":                 "error: the policy " + bare + "/page failed: the reply is not OPA's JSON",
		} {
			expect(t, open(t, url+path), agent("trusted"), want)
		}
		expect(t, open(t, url), agent("other"), "false []")
		expect(t, open(t, bare), agent("trusted"), "the server answered 401")
	}
	expect(t, open(t, tlstest.NewAuthority(t).Serve(t, gateway).URL), agent("trusted"), "SSL_CERT_FILE")
}

// misbehave serves one connection: it says so much, and reports what it was sent once the client has closed.
func misbehave(t *testing.T, says string) (address string, received <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	all := make(chan string, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		in := bufio.NewReader(conn)
		_, _ = in.Peek(1)
		_, _ = io.WriteString(conn, says)
		sent, _ := io.ReadAll(in)
		all <- string(sent)
	}()
	return listener.Addr().String(), all
}

func TestAStalledServerIsLeft(t *testing.T) {
	for _, c := range []struct{ scheme, says string }{
		{"https", ""},
		{"http", ""},
		{"http", "HTTP/1.1 200 OK\r\n\r\n" + `{"result":{"allow":true}}`},
		{"http", "HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"},
	} {
		address, closed := misbehave(t, c.says)
		engine := open(t, c.scheme+"://"+address)
		engine.timeout = 300 * time.Millisecond
		expect(t, engine, Input{}, "no decision within")
		<-closed
	}
}

func TestCredentialsGoToTheServerAlone(t *testing.T) {
	const token = "dTpzZWNyZXQ="
	address, received := misbehave(t, "HTTP/1.1 200 OK\r\n"+token+"\r\n\r\n")
	expect(t, open(t, "http://u:secret@"+address), Input{},
		"error: the policy http://"+address+packagePath+" failed: the server closed the connection, or its answer is not HTTP")
	if sent := <-received; !strings.Contains(sent, "\r\nAuthorization: Basic "+token+"\r\n") {
		t.Error(sent)
	}
}

func TestReasonsAreCut(t *testing.T) {
	engine := open(t, write(t, `package gojail
		allow := false
		reasons := [input.code | some _ in numbers.range(1, 17)]`))
	decision, err := engine.Decide(t.Context(), Input{Code: strings.Repeat("é", 513)})
	if want := slices.Repeat([]string{strings.Repeat("é", 512) + "..."}, 16); !slices.Equal(decision.Reasons, want) {
		t.Error(decision, err)
	}
}

func FuzzReply(f *testing.F) {
	for _, seed := range []string{`{"result":{"allow":true}}`, `{"result":{"ALLOW":true,"reasons":["\u001b",{"a":1}]}}`, `{"result":true}`, `null`, `{}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		decision, err := parseDecision([]byte(reply))
		var document map[string]json.RawMessage
		var rules map[string]json.RawMessage
		_ = json.Unmarshal([]byte(reply), &document)
		_ = json.Unmarshal(document["result"], &rules)
		if decision.Allow && (err != nil || string(rules["allow"]) != "true") {
			t.Error("allowed")
		}
		if text := fmt.Sprint(decision.Reasons, parseFailure(500, []byte(reply))); strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("%q", text)
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	path := write(b, trustedOnly)
	for b.Loop() {
		open(b, path).Close()
	}
}

func BenchmarkDecide(b *testing.B) {
	engine := open(b, write(b, trustedOnly))
	for b.Loop() {
		if decision, err := engine.Decide(b.Context(), agent("trusted")); err != nil || !decision.Allow {
			b.Fatal(decision, err)
		}
	}
}
