package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// rig is a proxy on a made-up internet: names under ok.test resolve to a public address,
// and every dial leads to one server on loopback.
type rig struct {
	*Proxy
	t       testing.TB
	address string
	server  string

	mu     sync.Mutex
	events []string
}

const publicAddress = "93.184.215.14"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func allow(hosts ...string) Config { return Config{Allow: hosts} }

func newRig(t testing.TB, config Config, adjust ...func(*rig)) *rig {
	r := &rig{Proxy: must(Parse(config)).newProxy(nil), t: t}
	origin := httptest.NewServer(http.HandlerFunc(r.echo))
	t.Cleanup(origin.Close)
	r.server = origin.Listener.Addr().String()
	r.network = network{
		lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			r.note("lookup " + name)
			if strings.HasSuffix(name, "ok.test.") {
				return []netip.Addr{netip.MustParseAddr(publicAddress)}, nil
			}
			return nil, &net.DNSError{Err: "no such host", Server: "name-server"}
		},
		dial: func(_ context.Context, _, address string) (net.Conn, error) {
			r.note("dial " + address)
			return net.Dial("tcp", r.server)
		},
		own: func() []netip.Addr { return nil },
	}
	procNet := must(os.Open("/proc/self/net"))
	t.Cleanup(func() { procNet.Close() })
	r.WatchClients(procNet)
	for _, f := range adjust {
		f(r)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	r.address = listener.Addr().String()
	if err := r.start(must(listener.(*net.TCPListener).File())); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// servedBy replaces the rig's HTTP server.
func servedBy(serve func(net.Conn)) func(*rig) {
	return func(r *rig) { r.server = listen(r.t, serve) }
}

func listen(t testing.TB, serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func (r *rig) echo(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.note("serve " + request.Host)
	if request.URL.Path == "/missing" {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprintf(w, "%s %s%s %s%s", request.Method, request.Host, request.RequestURI, body,
		request.Header.Get("Proxy-Authorization")+request.Header.Get("Upgrade"))
	if request.URL.Path == "/stream" {
		w.(http.Flusher).Flush()
	}
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// happened returns the look-ups, dials and served requests since it was last called.
func (r *rig) happened() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.events = nil }()
	return strings.Join(r.events, "; ")
}

func (r *rig) attempts() string {
	attempts, _ := r.Take()
	var texts []string
	for _, a := range attempts {
		inspected := strings.TrimRight(" "+a.Method+" "+a.Path+" "+a.Secret, " ")
		texts = append(texts, fmt.Sprintf("{%s %d %t %s%s}", a.Host, a.Port, a.Allowed, a.Reason, inspected))
	}
	return fmt.Sprint(texts)
}

type client struct {
	*net.TCPConn
	in *bufio.Reader
}

func (r *rig) open() client {
	conn := must(net.Dial("tcp", r.address)).(*net.TCPConn)
	r.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return client{conn, bufio.NewReader(conn)}
}

func (r *rig) tunnel(to string) client {
	r.t.Helper()
	c := r.open()
	same(r.t, c.ask(connect(to)), "200 ")
	return c
}

func connect(to string) string { return "CONNECT " + to + " HTTP/1.1\r\n\r\n" }

func get(target string, header ...string) string {
	return "GET " + target + " HTTP/1.1\r\n" + strings.Join(append(header, ""), "\r\n") + "\r\n"
}

// ask sends the text, and returns the status and body of the next response as net/http reads it.
func (c client) ask(text string) string {
	_, _ = io.WriteString(c, text)
	method, _, _ := strings.Cut(text, " ")
	response, err := http.ReadResponse(c.in, &http.Request{Method: method})
	if err != nil {
		return err.Error()
	}
	var body []byte
	if method != "CONNECT" || response.StatusCode != http.StatusOK {
		if body, err = io.ReadAll(response.Body); err != nil {
			return err.Error()
		}
	}
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func (c client) ended() bool {
	_, err := c.in.ReadByte()
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
}

func same[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func has(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func lacks(t testing.TB, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Errorf("%q has %q", got, text)
		}
	}
}
