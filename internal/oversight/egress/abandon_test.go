package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv/tlstest"
)

const testPatrol = 10 * time.Millisecond

// oneSlot leaves a client's departure as the only way to make room.
func oneSlot(r *rig) {
	r.limits = limits{connections: 1, head: time.Hour, connect: time.Hour, idle: time.Hour, patrol: testPatrol}
}

// stalled is a server that says so much, and then neither reads, writes nor closes.
func stalled(t *testing.T, says string, reached chan<- net.Conn) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_, _ = io.WriteString(conn, says)
		reached <- conn
		<-t.Context().Done()
	}
}

// wantClosed writes until the peer resets the connection, which one that only half closed never does.
func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	for range 2000 {
		if _, err := conn.Write([]byte{recordData}); err != nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the connection to the server stayed open")
}

func (r *rig) wantFreeSlot() {
	r.t.Helper()
	has(r.t, r.open().ask(get("http://refused.test/")), "403 ")
}

var waysToLeave = map[string]func(client){
	"close": func(c client) { c.Close() },
	"reset": func(c client) {
		_ = c.SetLinger(0)
		c.Close()
	},
	"half close first": func(c client) {
		_ = c.CloseWrite()
		time.Sleep(5 * testPatrol)
		c.Close()
	},
}

func TestAClientThatLeavesBeforeTheDialFreesItsSlot(t *testing.T) {
	for _, stage := range []string{"policy", "lookup", "dial"} {
		for way, leave := range waysToLeave {
			t.Run(stage+" "+way, func(t *testing.T) {
				t.Parallel()
				reached := make(chan bool)
				hang := func(ctx context.Context) error {
					reached <- true
					<-ctx.Done()
					return ctx.Err()
				}
				want := "{a.ok.test 80 true a.ok.test:80 had not answered when the program closed the connection}"
				r := newRig(t, allow("a.ok.test"), oneSlot, func(r *rig) {
					switch stage {
					case "policy":
						r.decide = func(ctx context.Context, _ Attempt) error { return hang(ctx) }
						want = "{a.ok.test 80 false --policy had not allowed a.ok.test:80 when the program closed"
					case "lookup":
						r.network.lookup = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
							return nil, hang(ctx)
						}
					case "dial":
						r.network.dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
							return nil, hang(ctx)
						}
					}
				})
				for _, request := range []string{get("http://a.ok.test/"), connect("a.ok.test:80")} {
					c := r.open()
					_, _ = io.WriteString(c, request)
					<-reached
					leave(c)
				}
				r.wantFreeSlot()
				same(t, strings.Count(r.attempts(), want), 2)
			})
		}
	}
}

func TestAClientThatLeavesAStalledServerFreesBoth(t *testing.T) {
	const url, head = "http://a.ok.test/", "HTTP/1.1 200 OK\r\n"
	tunnel := connect("a.ok.test:80")
	hello, serverHello := records(clientHello(sni("a.ok.test")), 1<<14), records("\x02"+vector(3, "x"), 1<<14)
	for name, stall := range map[string]struct {
		client, server  string
		upstream, flood bool
	}{
		"head":            {client: get(url)},
		"pipelined":       {client: get(url) + get(url)},
		"body":            {client: get(url), server: head + "Content-Length: 9\r\n\r\nab"},
		"upload":          {client: "PUT " + url + " HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", flood: true},
		"websocket":       {client: get(url, "Upgrade: websocket"), server: "HTTP/1.1 101 \r\n\r\n"},
		"tunnelled":       {client: tunnel + get("/")},
		"TLS hello":       {client: tunnel + hello},
		"TLS":             {client: tunnel + hello, server: serverHello},
		"TLS upload":      {client: tunnel + hello, server: serverHello, flood: true},
		"upstream":        {client: get(url), upstream: true},
		"upstream tunnel": {client: tunnel, upstream: true},
	} {
		for way, leave := range waysToLeave {
			t.Run(name+" "+way, func(t *testing.T) {
				t.Parallel()
				reached, config := make(chan net.Conn, 1), allow("a.ok.test")
				server := stalled(t, stall.server, reached)
				if stall.upstream {
					config.Upstream = "http://" + listen(t, server)
				}
				r := newRig(t, config, oneSlot, servedBy(server))
				c := r.open()
				_, _ = io.WriteString(c, stall.client)
				conn := <-reached
				for full, block := !stall.flood, make([]byte, 1<<16); !full; {
					_ = c.SetWriteDeadline(time.Now().Add(5 * testPatrol))
					_, err := c.Write(block)
					full = err != nil
				}
				_ = c.SetReadDeadline(time.Now().Add(5 * testPatrol))
				_, _ = io.Copy(io.Discard, c) // with input unread, closing would be a reset
				leave(c)
				r.wantFreeSlot()
				wantClosed(t, conn)
			})
		}
	}
}

func TestAClientWithAnIPv6SocketIsSeenToLeave(t *testing.T) {
	reached := make(chan net.Conn, 1)
	r := newRig(t, allow("a.ok.test"), oneSlot, servedBy(stalled(t, "", reached)))
	fd := must(unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	proxy := netip.MustParseAddrPort(r.address)
	socket := os.NewFile(uintptr(fd), "client")
	same(t, unix.Connect(fd, &unix.SockaddrInet6{Addr: proxy.Addr().As16(), Port: int(proxy.Port())}), nil)
	must(socket.WriteString(get("http://a.ok.test/")))
	<-reached
	socket.Close()
	r.wantFreeSlot()
}

func TestAClientThatOnlyFinishedSendingGetsItsAnswer(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *rig, open func() client, base string) {
		c := open()
		_, _ = io.WriteString(c, get(base+"/"))
		_ = c.CloseWrite()
		same(t, c.ask(""), "200 late")
	}, oneSlot, servedBy(func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		for _, part := range []string{"HTTP/1.1 200 OK\r\n\r\nla", "te"} {
			time.Sleep(10 * testPatrol)
			_, _ = io.WriteString(conn, part)
		}
	}))
}

func TestAClientThatLeavesAnHTTPSUpstreamFreesItsConnection(t *testing.T) {
	authority := tlstest.TrustedAuthority(t)
	for _, shakesHands := range []bool{false, true} {
		reached := make(chan net.Conn, 1)
		upstream := listen(t, func(conn net.Conn) {
			if shakesHands {
				secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{authority.Server}})
				_, _ = secure.Read(make([]byte, 1))
			}
			reached <- conn
			<-t.Context().Done()
		})
		r := newRig(t, Config{Allow: []string{"a.ok.test"}, Upstream: "https://" + upstream}, oneSlot)
		c := r.open()
		_, _ = io.WriteString(c, get("http://a.ok.test/"))
		conn := <-reached
		if shakesHands {
			_ = c.CloseWrite()
			_ = c.SetReadDeadline(time.Now().Add(linger + 20*testPatrol))
			same(t, c.ended(), false)
		}
		c.Close()
		r.wantFreeSlot()
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Second))
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Errorf("the connection stayed open; handshake: %v", shakesHands)
		}
	}
}
