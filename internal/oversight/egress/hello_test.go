package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv/tlstest"
)

func vector(lengthSize int, parts ...string) string {
	content := strings.Join(parts, "")
	n := len(content)
	return string([]byte{byte(n >> 16), byte(n >> 8), byte(n)}[3-lengthSize:]) + content
}

func nameEntry(name string) string { return "\x00" + vector(2, name) }

func sni(name string) string { return "\x00\x00" + vector(2, vector(2, nameEntry(name))) }

func clientHello(extensions ...string) string {
	return "\x01" + vector(3, "\x03\x03", strings.Repeat("r", 32), vector(1), vector(2, "\xc0\x2b"), vector(1, "\x00"), vector(2, extensions...))
}

func records(handshake string, size int) string {
	var all strings.Builder
	for fragment := range slices.Chunk([]byte(handshake), size) {
		all.WriteString("\x16\x03\x01" + vector(2, string(fragment)))
	}
	return all.String()
}

const accessDenied = "\x15\x03\x03\x00\x02\x02\x31"

var refusedHellos = map[string]string{
	clientHello(sni("evil.test")):                            "names evil.test:443",
	clientHello(sni("a.ok.test\x00.evil.test")):              "names a.ok.test?.evil.test",
	clientHello(sni("a.o\u212a.test")):                       "names a.o?.test",
	clientHello():                                            "names no server",
	clientHello(sni("a.ok.test"), "\xfe\x0d"+vector(2, "x")): "--allow-ech",
	clientHello(sni("evil.test"), sni("a.ok.test")):          "malformed",
	clientHello("\x00\x00" + vector(2, vector(2, nameEntry("a.ok.test"), nameEntry("evil.test")))): "malformed",
	clientHello(sni("a.ok.test"), "\x00"):              "malformed",
	"\x01\xff\xff\xff" + strings.Repeat("x", maxHello): "larger than 64 KiB",
}

func TestARefusedHelloNeverReachesTheServer(t *testing.T) {
	received := make(chan int64)
	r := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) { received <- must(io.Copy(io.Discard, conn)) }))
	refused := func(sent, want string) {
		c := r.tunnel("a.ok.test:443")
		_, _ = io.WriteString(c, sent)
		same(t, string(must(io.ReadAll(c.in))), accessDenied)
		same(t, <-received, 0)
		has(t, r.attempts(), " false ", want)
	}
	for hello, want := range refusedHellos {
		refused(records(hello, 1), want)
		refused(records(hello, 1<<14), want)
	}
	refused(records(clientHello(sni("a.ok.test"))+clientHello(sni("evil.test")), 1<<14), "malformed")
}

func TestASecondHelloIsChecked(t *testing.T) {
	first := records(clientHello(sni("A.ok.test.")), 1)
	retry := records("\x02"+vector(3, "\x03\x03", retryRandom), 7)
	received := make(chan string)
	r := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) {
		_, _ = io.WriteString(conn, retry)
		received <- string(must(io.ReadAll(conn)))
	}))
	c := r.tunnel("a.ok.test:443")
	const changeCipher, earlyData = "\x14\x03\x03\x00\x01\x01", "\x17\x03\x03\x00\x01x"
	_, _ = io.WriteString(c, first+changeCipher+earlyData+records(clientHello(sni("evil.test")), 9))
	same(t, string(must(io.ReadAll(c.in))), retry+accessDenied)
	same(t, <-received, first)
}

func TestAHelloOpensNoWayToAPlainServer(t *testing.T) {
	hello, received := records(clientHello(sni("a.ok.test")), 1<<14), make(chan string)
	r := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/")
		received <- string(must(io.ReadAll(conn)))
	}))
	c := r.tunnel("a.ok.test:80")
	_, _ = io.WriteString(c, hello+get("/", "Host: evil.test"))
	_ = c.CloseWrite()
	same(t, <-received, hello)
}

func TestRealHandshakes(t *testing.T) {
	certificates := []tls.Certificate{tlstest.NewAuthority(t).Server}
	for name, server := range map[string]*tls.Config{
		"1.2":   {Certificates: certificates, MaxVersion: tls.VersionTLS12},
		"1.3":   {Certificates: certificates},
		"retry": {Certificates: certificates, CurvePreferences: []tls.CurveID{tls.CurveP384}},
	} {
		r := newRig(t, allow("a.ok.test", "10.0.0.1"), servedBy(func(conn net.Conn) {
			secure := tls.Server(conn, server)
			_, _ = io.CopyN(secure, secure, 4)
			secure.Close()
		}))
		for _, host := range []string{"a.ok.test", "10.0.0.1"} {
			secure := tls.Client(r.tunnel(host+":443"), &tls.Config{ServerName: host, InsecureSkipVerify: true})
			_, _ = io.WriteString(secure, "ping")
			same(t, string(must(io.ReadAll(secure))), "ping")
			same(t, secure.ConnectionState().HelloRetryRequest, name == "retry")
		}
	}
}

type replayed struct {
	net.Conn
	io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (replayed) Write(p []byte) (int, error)  { return len(p), nil }

// Whatever name we read, crypto/tls must read the same one or none.
func FuzzHello(f *testing.F) {
	f.Add([]byte(records(clientHello(sni("a.ok.test")), 3)))
	for hello := range refusedHellos {
		f.Add([]byte(records(hello[:min(len(hello), 200)], 1<<14)))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		read, hello, _ := readHandshake(bytes.NewReader(sent))
		same(t, bytes.HasPrefix(sent, read), true)
		asksForRetry(hello)
		if name, _, err := serverName(hello); err == nil {
			_ = tls.Server(replayed{Reader: bytes.NewReader(read)}, &tls.Config{GetConfigForClient: func(theirs *tls.ClientHelloInfo) (*tls.Config, error) {
				same(t, name, theirs.ServerName)
				return nil, errors.New("enough")
			}}).Handshake()
		}
	})
}
