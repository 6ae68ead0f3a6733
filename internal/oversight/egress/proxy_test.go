package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
)

// bothWays runs a test on plain requests, whose targets start with base, and inside a tunnel.
func bothWays(t *testing.T, test func(t *testing.T, r *rig, open func() client, base string), adjust ...func(*rig)) {
	t.Run("plain", func(t *testing.T) {
		r := newRig(t, allow("*.ok.test"), adjust...)
		test(t, r, r.open, "http://a.ok.test")
	})
	t.Run("tunnel", func(t *testing.T) {
		r := newRig(t, allow("*.ok.test"), adjust...)
		test(t, r, func() client { return r.tunnel("a.ok.test:80") }, "")
	})
}

func TestTheCheckedAddressIsDialled(t *testing.T) {
	r := newRig(t, allow("a.ok.test"))
	same(t, r.open().ask(get("http://A.ok.test.?q", "Host: a.OK.test.", "Proxy-Authorization: x", "Connection: host")), "200 GET a.ok.test/?q ")
	same(t, r.happened(), "lookup a.ok.test.; dial "+publicAddress+":80; serve a.ok.test")
	c := r.tunnel("a.ok.test:80")
	for range 2 {
		same(t, c.ask(get("/")), "200 GET a.ok.test/ ")
	}
	same(t, r.happened(), "lookup a.ok.test."+strings.Repeat("; dial "+publicAddress+":80; serve a.ok.test", 2))
	same(t, r.attempts(), "[{a.ok.test 80 true } {a.ok.test 80 true }]")
}

func TestTheNextAddressIsTried(t *testing.T) {
	r := newRig(t, Config{Allow: []string{"a.test"}, Pins: []string{"a.test:::1", "a.test:10.0.0.1"}}, func(r *rig) {
		dial := r.network.dial
		r.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == "[::1]:80" {
				return nil, errors.New("unreachable")
			}
			return dial(ctx, network, address)
		}
	})
	same(t, r.open().ask(get("http://a.test/")), "200 GET a.test/ ")
}

func TestWhatTheProgramAndTheUserAreTold(t *testing.T) {
	r := newRig(t, allow("*.ok.test", "gone.test"))
	c := r.open()
	_, _ = io.WriteString(c, connect("a.ok.test:22"))
	const reason = "a.ok.test:22 is not allowed: allow it with --allow-host a.ok.test:22"
	has(t, string(must(io.ReadAll(c))), "HTTP/1.1 403 gojail: "+reason+"\r\n", "\r\n\r\ngojail: "+reason+"\n")
	same(t, r.attempts(), "[{a.ok.test 22 false "+reason+"}]")

	has(t, r.open().ask(get("http://gone.test/")), "502 ")
	same(t, r.attempts(), "[{gone.test 80 true cannot reach gone.test:80: no such host}]")

	for _, text := range []string{
		get("/"), get("https://a.ok.test/"), get("http://u:secret@a.ok.test/"), get("http://0x7f.1/"), get("http://\u009b.ok.test/"),
		connect("a.ok.test"), get("http://a.ok.test/", "X: "+strings.Repeat("x", 70_000)), "\x05\x01\x00",
	} {
		has(t, r.open().ask(text), "400 gojail: ")
		attempts := r.attempts()
		has(t, attempts, " false ")
		lacks(t, attempts, "secret", "\u009b")
	}
	lacks(t, r.happened(), "dial")
}

func TestBodiesOnAKeptAliveConnection(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *rig, open func() client, base string) {
		c, large := open(), strings.Repeat("x", 1<<20)
		post := "POST " + base + "/ HTTP/1.1\r\n"
		same(t, c.ask(post+"Content-Length: 1048576\r\n\r\n"+large) == "200 POST a.ok.test/ "+large, true)
		same(t, c.ask(post+"Transfer-Encoding: chunked\r\nConnection: transfer-encoding\r\n\r\n2\r\nab\r\n0\r\n\r\n"), "200 POST a.ok.test/ ab")
		same(t, c.ask("HEAD "+base+"/ HTTP/1.1\r\n\r\n"), "200 ")
		same(t, c.ask(post+"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n"), "100 ")
		same(t, c.ask("ab"), "200 POST a.ok.test/ ab")
		same(t, c.ask(get(base+"/", "Connection: Upgrade", "Upgrade: h2c")), "200 GET a.ok.test/ ")
		_, _ = io.WriteString(c, "GET "+base+"/stream HTTP/1.0\r\n\r\n")
		has(t, string(must(io.ReadAll(c.in))), "Connection: close\r\n", "\r\n\r\nGET a.ok.test/stream ")
	})
}

func TestEveryRequestMustNameTheSameHost(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, open func() client, base string) {
		refused := map[string]string{
			get("http://evil.test/", "Host: a.ok.test"):         "403 ",
			get("http://evil.test/"):                            "403 ",
			connect("evil.test:80"):                             "403 ",
			get(base+"/", "Host: a.ok.test", "Host: evil.test"): "400 ",
			chunked + "0\n\r\n" + get("/", "Host: evil.test"):   "400 ",
			get(base+"/", "Host: evil.test"):                    "403 gojail: the Host header names evil.test:80",
			get(base+"/", "Host: b.ok.test"):                    "403 ",
			get(base+"/", "Host: a.ok.test:81"):                 "403 ",
			get(base+"/", "Host: a.ok.test@evil.test"):          "400 ",
		}
		if base == "" { // in a tunnel
			refused[get("http://b.ok.test/")] = "403 gojail: the URL names b.ok.test:80"
		}
		for second, want := range refused {
			c := open()
			same(t, c.ask(get(base+"/")+second), "200 GET a.ok.test/ ")
			has(t, c.ask(""), want)
			same(t, c.ended(), true)
			same(t, strings.Count(r.happened(), "serve"), 1)
			has(t, r.attempts(), " false ")
		}
	})
}

func TestARequestHiddenByTwoFramingsIsChecked(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, open func() client, _ string) {
		c, body := open(), "0\r\n\r\n"+get("http://evil.test/")
		has(t, c.ask(fmt.Sprint(post, "Content-Length: ", len(body), "\r\n", isChunked, "\r\n", body)), "200 ")
		has(t, c.ask(""), "403 ", "evil.test")
		same(t, strings.Count(r.happened(), "serve"), 1)
	})
}

func TestAServerIsToldToCloseAfterOneRequest(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *rig, open func() client, base string) {
		same(t, open().ask(get(base+"/", "Connection: keep-alive")), "200 true")
	}, servedBy(func(conn net.Conn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", must(http.ReadRequest(bufio.NewReader(conn))).Close)
	}))
}

func TestOnlyAnAcceptedWebSocketLeavesHTTP(t *testing.T) {
	upgrade := []string{"Connection: Upgrade", "Upgrade: WebSocket"}
	bothWays(t, func(t *testing.T, _ *rig, open func() client, base string) {
		c := open()
		same(t, c.ask(get(base+"/", upgrade...)+"early "), "101 ")
		_, _ = io.WriteString(c, "late")
		_ = c.CloseWrite()
		same(t, string(must(io.ReadAll(c.in))), "early late")
		has(t, open().ask(get(base+"/", "Connection: Upgrade", "Upgrade: h2c")), "502 ")
	}, servedBy(func(conn net.Conn) {
		in := bufio.NewReader(conn)
		_, _ = http.ReadRequest(in)
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		rest, _ := io.ReadAll(in)
		_, _ = conn.Write(rest)
	}))
	bothWays(t, func(t *testing.T, _ *rig, open func() client, base string) {
		c := open()
		has(t, c.ask(get(base+"/", upgrade...)+get(base+"/", "Host: evil.test")), "200 ")
		has(t, c.ask(""), "403 ")
	})
}

func TestOtherProtocolsAreNotTunnelled(t *testing.T) {
	received := make(chan string)
	r := newRig(t, allow("a.ok.test:22"), servedBy(func(conn net.Conn) { received <- string(must(io.ReadAll(conn))) }))
	for _, greeting := range []string{"SSH-2.0-OpenSSH_9.2\r\n", "\x00\x00\x00\x08\x04\xd2\x16\x2f", "PRI * HTTP/2.0\r\n\r\n", "\r\n" + get("/")} {
		has(t, r.tunnel("a.ok.test:22").ask(greeting), "400 ", "only TLS and HTTP/1")
		same(t, <-received, "")
	}
}

func TestACutAnswerStaysCut(t *testing.T) {
	r := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
	}))
	same(t, r.open().ask(get("http://a.ok.test/")), "unexpected EOF")
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestStalledConnectionsEnd(t *testing.T) {
	r := newRig(t, allow("a.ok.test"), func(r *rig) { r.limits.head = 200 * time.Millisecond })
	unfinished, mute := r.open(), r.tunnel("a.ok.test:80")
	_, _ = io.WriteString(unfinished, "GET http://a.ok.test/ HTTP/1.1\r\n")
	same(t, unfinished.ended() && mute.ended(), true)
	has(t, r.attempts(), "stayed silent")

	r = newRig(t, allow("a.ok.test"), servedBy(silent), func(r *rig) { r.limits.idle = 200 * time.Millisecond })
	// Both sides are closed at once, so the proxy's own answer may or may not get through.
	if got := r.open().ask(get("http://a.ok.test/")); got != "unexpected EOF" {
		has(t, got, "502 ", "fell idle")
	}
}

func TestTheLimitsAreThoseOfTheManual(t *testing.T) {
	same(t, must(Parse(Config{})).newProxy(nil).limits, limits{
		connections: 256, head: 30 * time.Second, connect: 30 * time.Second,
		idle: 10 * time.Minute, patrol: time.Second / 2,
	})
}

func TestASlowLookUpOrDialIsGivenUp(t *testing.T) {
	r := newRig(t, allow("a.test", "10.0.0.1"), func(r *rig) {
		r.limits.connect = 50 * time.Millisecond
		r.network.lookup = hangingLookup
		r.network.dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	for _, to := range []string{"a.test:80", "10.0.0.1:80"} {
		has(t, r.open().ask(connect(to)), "502 ", "deadline exceeded")
	}
}

func hangingLookup(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	r := newRig(t, allow("a.ok.test"), func(r *rig) { r.limits.connections = 1 })
	first, second := r.tunnel("a.ok.test:80"), r.open()
	_ = second.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	has(t, second.ask(get("http://a.ok.test/")), "timeout")
	first.Close()
	_ = second.SetReadDeadline(time.Now().Add(20 * time.Second))
	has(t, second.ask(""), "200 ")
}

func TestCloseEndsEverythingAndKeepsTheAttempts(t *testing.T) {
	waiting := make(chan bool)
	r := newRig(t, allow("a.test", "10.0.0.1"), servedBy(silent), func(r *rig) {
		r.limits.head, r.limits.connect, r.limits.connections = time.Hour, time.Hour, 3
		r.network.lookup = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
			waiting <- true
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	clients := []client{r.open(), r.tunnel("10.0.0.1:80"), r.open(), r.open()}
	_, _ = io.WriteString(clients[1], get("/"))
	_, _ = io.WriteString(clients[2], connect("a.test:443"))
	<-waiting
	r.Close()
	for _, c := range clients {
		if _, err := io.ReadAll(c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("a connection stayed open")
		}
	}
	has(t, r.attempts(), "{10.0.0.1 80 true }", "{a.test 443 true a.test:443 had not answered")
}

func BenchmarkPlainRequest(b *testing.B) {
	c := newRig(b, allow("a.ok.test")).open()
	for b.Loop() {
		has(b, c.ask(get("http://a.ok.test/")), "200 ")
	}
}
