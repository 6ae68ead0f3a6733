package serve

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

type rig struct {
	*Server
	t       *testing.T
	address string
	drain   context.CancelFunc
	ended   chan error
}

func start(t *testing.T, access Access, spec jail.Spec) *rig {
	t.Parallel()
	testenv.Program(t, "python3")
	spec.Limits.Timeout, spec.Limits.CompileTimeout = testenv.Patience(), testenv.Patience()
	pool, err := jail.NewPool(t.Context(), spec, jail.PoolOptions{Jobs: 2})
	testenv.Check(t, err)
	t.Cleanup(pool.Close)
	listener, err := access.Listen("127.0.0.1:0")
	testenv.Check(t, err)
	drain, begin := context.WithCancel(t.Context())
	r := &rig{New(pool, &spec), t, listener.Addr().String(), begin, make(chan error, 1)}
	r.Access = access
	go func() { r.ended <- r.Serve(t.Context(), drain, listener) }()
	return r
}

// post returns the status and the body. Headers come in pairs.
func (r *rig) post(path, body string, headers ...string) string {
	request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.address+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = cmp.Or(request.Header.Get("Host"), request.Host), true
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return fmt.Sprintf("%d %s", reply.StatusCode, text)
}

func (r *rig) want(got string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.t.Errorf("want %s in %.2000s", part, got)
		}
	}
}

// send writes the beginning of a request, on a connection of its own.
func (r *rig) send(path string, length int, body string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", r.address)
	testenv.Check(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience + testenv.Patience()))
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, length, body)
	return conn, bufio.NewReader(conn)
}

// hold starts a job that runs for long, and returns once it does.
func (r *rig) hold(fields string) (net.Conn, *bufio.Reader) {
	body := `{"announce": true, ` + fields + `}`
	conn, reply := r.send("/v1/jobs", len(body), body)
	for line := ""; !strings.Contains(line, `"started"`); {
		var err error
		line, err = reply.ReadString('\n')
		testenv.Check(r.t, err)
	}
	return conn, reply
}

func TestJobs(t *testing.T) {
	r := start(t, Access{}, jail.Spec{})
	r.want(r.post("/v1/jobs", "\ufeff{\r\n\"id\": \"a\",\r\n\"code\": \"print(1)\", \"cases\": [{\"expected\": 2}]}"),
		`200 {"id":"a",`, `"verdict":"wrong_answer","passed":0`)
	r.want(r.post("/v1/jobs", `{"reply": "", "tests": "pass"}`), "200 ", `"verdict":"compile_error"`)
	r.want(r.post("/v1/jobs", `{"code": "print(1)", "stream": true}`), `"event":"stdout","data":"1`, `"status":"exited"`)
	r.want(r.post("/v1/jobs", `{"code": "x = 6", "session": "s"}`)+r.post("/v1/jobs", `{"code": "x * 7", "session": "s"}`), `"value":"42"`)
	r.want(r.post("/v1/jobs", `{"code": "1", "limits": {"memory": "1g"}}`), "400 ", "--memory")
	r.want(r.post("/v1/jobs", `{"id": 3, "cod": "1", "tests": "1"}`), `400 {"id":3`, "did you mean code", "inconclusive")
	r.want(r.post("/v1/jobs", `{"cancel": 1}`), "400 ", "connection")
	r.want(r.post("/v1/job", `{}`), "404 ", "/v1/jobs")
	r.want(r.post("/v1/ping", ""), `200 "pong"`)
}

func TestSandboxFusion(t *testing.T) {
	r := start(t, Access{}, jail.Spec{})
	testenv.Program(t, "gcc")
	for fields, parts := range map[string][]string{
		`"code": "print(input())", "stdin": "a", "files": null, "fetch_files": null, "memory_limit_MB": 1024, "run_timeout": 1e99`: {
			`200 {"status":"Success"`, "memory_limit_MB is lowered from 1024 to 256: raise it with --memory", "run_timeout is lowered",
			`"compile_result":null`, `"return_code":0,"stdout":"a\n"`,
		},
		`"code": "import os; os.rename('d/a', 'b'); open('out/c', 'w')", "files": {"d/a": "/w==", "x": null}, "fetch_files": ["b", "x"], "memory_limit_MB": -1`: {
			`"message":""`, `"files":{"b":"/w=="}`,
		},
		`"code": "exit(3)", "stdin": null`:                             {`"status":"Failed"`, `"status":"Finished"`, `"return_code":3`},
		`"code": "import time; time.sleep(30)", "run_timeout": "0.05"`: {`200 {"status":"Failed"`, `"TimeLimitExceeded"`, `"return_code":null`},
		`"code": "int main( {", "language": "c"`:                       {`"status":"Failed"`, `"return_code":1`, `"run_result":null`},
		`"code": "int main() {}", "language": "c"`:                     {`"status":"Success"`, `"compile_result":{"status":"Finished"`},
		`"code": "1", "language": "verilog"`:                           {`200 {"status":"SandboxError"`, "unknown language"},
		`"code": null`:                                                 {"422 ", "needs code"},
	} {
		r.want(r.post("/run_code", `{"language": "python", `+fields+`}`), parts...)
	}
}

func TestCodapi(t *testing.T) {
	r := start(t, Access{}, jail.Spec{})
	for fields, parts := range map[string][]string{
		`"files": {"main.py": "import a", "a.py": "print(1)"}`: {`200 {"id":"python_run_`, `"ok":true`, `"stdout":"1\n","stderr":""`},
		`"files": {"": "exit('no')"}`:                          {"200 ", `"ok":false`, `"stderr":"no\nexit status 1"`},
		`"files": {"": "select 7"}, "sandbox": "sqlite"`:       {`"ok":true`, "7"},
		`"files": {"": "1", "../a": ""}`:                       {"400 ", `"ok":false`},
		`"files": {"": " "}`:                                   {"400 ", "empty request"},
		`"sandbox": "cobol"`:                                   {"404 ", "unknown sandbox"},
		`"command": "test"`:                                    {"404 ", "unknown command"},
	} {
		r.want(r.post("/v1/exec", `{"sandbox": "python", "command": "run", `+fields+`}`), parts...)
	}
}

func TestWebPagesAreKeptOut(t *testing.T) {
	r := start(t, Access{Origins: []string{"https://Docs.test/"}}, jail.Spec{})
	for header, status := range map[[2]string]string{
		{"Host", "localhost:1"}: "200 ", {"Host", "[::1]"}: "200 ", {"Origin", "https://docs.test"}: "200 ",
		{"Host", "localhost.page.test"}: "403 ", {"Host", "127.0.0.1.page.test"}: "403 ",
		{"Origin", "http://docs.test"}: "403 ", {"Origin", "null"}: "403 ", {"Origin", "http://" + r.address}: "403 ",
	} {
		r.want(r.post("/v1/ping", "", header[:]...), status)
	}
	for address, access := range map[string]Access{
		":0": {}, "0.0.0.0:0": {}, "192.0.2.1:0": {}, "127.0.0.1:0": {Origins: []string{"*"}},
	} {
		if _, err := access.Listen(address); err == nil || !strings.Contains(err.Error(), "--token-file") {
			t.Errorf("%s with %v: %v", address, access, err)
		}
	}
}

func TestToken(t *testing.T) {
	r := start(t, Access{Token: "secret", Origins: []string{"https://docs.test"}}, jail.Spec{})
	for credentials, status := range map[string]string{
		"bearer secret": "200 ", "Basic YTpzZWNyZXQ=": "200 ", "": "401 ", "Bearer secre": "401 ", "Basic secret": "401 ", "Basic c2VjcmV0Og==": "401 ",
	} {
		r.want(r.post("/v1/jobs", `{"command": ["true"]}`, "Authorization", credentials, "Host", "far.test"), status)
	}
	r.want(r.post("/v1/ping", "", "Authorization", "Bearer secret", "Origin", "https://page.test"), "403 ")
	preflight, _ := http.NewRequest(http.MethodOptions, "http://"+r.address+"/v1/exec", nil)
	preflight.Header.Set("Origin", "https://docs.test")
	reply, err := http.DefaultTransport.RoundTrip(preflight)
	testenv.Check(t, err)
	r.want(reply.Header.Get("Access-Control-Allow-Origin"), "https://docs.test")
}

func TestPastALimitARequestIsRefusedAtOnce(t *testing.T) {
	r := start(t, Access{}, jail.Spec{})
	_, reply := r.send("/v1/jobs", 32<<20+1, "")
	line, _ := reply.ReadString('\n')
	r.want(line, " 413 ")
	for _, others := range []ticket{{requests: MaxWaiting}, {bytes: maxWaitingBytes}} {
		crowd := ticket{queue: &r.queue}
		testenv.Check(t, crowd.add(others.requests, others.bytes))
		for path, status := range map[string]string{"/v1/jobs": "503 ", "/run_code": "504 ", "/v1/exec": "429 "} {
			r.want(r.post(path, "{}"), status, "try again")
		}
		crowd.leave()
	}
	r.want(r.post("/v1/jobs", `{"command": ["true"]}`), "200 ")
}

func TestABurstWaitsOffTheJobsClocks(t *testing.T) {
	testenv.Heavy(t)
	r := start(t, Access{}, jail.Spec{})
	const burst = 1100
	one, _ := r.hold(`"command": ["sleep", "999"]`)
	other, _ := r.hold(`"command": ["sleep", "999"]`)
	var all sync.WaitGroup
	for n := range burst {
		all.Go(func() {
			r.want(r.post("/v1/jobs", fmt.Sprintf(`{"command": ["echo", "%d"]}`, n)), fmt.Sprintf(`"stdout":"%d\n"`, n))
		})
	}
	testenv.Eventually(t, "all to wait", func() bool { return r.queue.requests.Load() == burst+2 })
	one.Close() // which kills their jobs, long before the timeout would
	other.Close()
	all.Wait()
}

func TestAClientThatLeavesTakesItsJobAlong(t *testing.T) {
	log := t.TempDir() + "/audit.jsonl"
	r := start(t, Access{}, jail.Spec{Audit: log})
	body := `{"language": "python", "code": "import time; time.sleep(999)"}`
	conn, _ := r.send("/run_code", len(body), body)
	testenv.Eventually(t, "its start", func() bool { return strings.Contains(testenv.Content(t, log), `"start"`) })
	conn.Close()
	testenv.Eventually(t, "its end", func() bool { return strings.Contains(testenv.Content(t, log), `"status":"canceled"`) })
}

func TestSlowClientsAreDroppedAndSlowJobsAreNot(t *testing.T) {
	testenv.Heavy(t)
	r := start(t, Access{}, jail.Spec{Limits: jail.Limits{MaxOutput: 32 << 20}})
	_, trickle := r.send("/v1/jobs", 100, "{")
	silent, err := net.Dial("tcp", r.address)
	testenv.Check(t, err)
	defer silent.Close()
	flood := `{"command": ["sh", "-c", "yes | head -c 32M"]}`
	r.send("/v1/jobs", len(flood), flood) // and never reads

	r.want(r.post("/v1/jobs", fmt.Sprintf(`{"command": ["sleep", "%v"]}`, patience.Seconds()+1)), `"status":"exited"`)
	line, _ := trickle.ReadString('\n')
	r.want(line, " 408 ")
	_ = silent.SetDeadline(time.Now().Add(testenv.Patience()))
	_, err = io.Copy(io.Discard, silent)
	testenv.Check(t, err)
	testenv.Eventually(t, "the stalled reader's place", func() bool { return len(r.places) == 0 && r.queue.bytes.Load() == 0 })
}

func TestDrain(t *testing.T) {
	r := start(t, Access{}, jail.Spec{})
	_, background := r.hold(`"command": ["sleep", "999"], "session": "s", "background": true`)
	_, running := r.hold(`"command": ["sleep", "1"]`)
	r.drain()
	for reply, status := range map[*bufio.Reader]jail.Status{background: jail.StatusCanceled, running: jail.StatusExited} {
		rest, _ := io.ReadAll(reply)
		text, _ := json.Marshal(status)
		r.want(string(rest), `"status":`+string(text))
	}
	testenv.Check(t, <-r.ended)
	r.want(r.post("/v1/ping", ""), "refused")
}
