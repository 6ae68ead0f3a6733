package egress

import (
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/gojail/gojail/internal/testenv/tlstest"
)

// echConfig is an ECHConfig for X25519, HKDF-SHA256 and AES-128-GCM.
func echConfig(key *ecdh.PrivateKey, publicName string) string {
	return "\xfe\x0d" + vector(2, "\x01\x00\x20", vector(2, string(key.PublicKey().Bytes())),
		vector(2, "\x00\x01\x00\x01"), "\x00", vector(1, publicName), vector(2))
}

// This is why a matching outer name is not enough to let ECH through.
func TestRealECHReachesAHiddenSiteOnlyWithTheFlag(t *testing.T) {
	key := must(ecdh.X25519().GenerateKey(rand.Reader))
	for _, curves := range [][]tls.CurveID{nil, {tls.CurveP384}} { // the second forces a retry
		front := &tls.Config{Certificates: []tls.Certificate{tlstest.NewAuthority(t).Server}, CurvePreferences: curves}
		for _, name := range []string{"a.ok.test", "public.test"} {
			front.EncryptedClientHelloKeys = append(front.EncryptedClientHelloKeys,
				tls.EncryptedClientHelloKey{Config: []byte(echConfig(key, name)), PrivateKey: key.Bytes()})
		}
		visit := func(allowECH bool, outerName string) string {
			r := newRig(t, Config{Allow: []string{"a.ok.test"}, AllowECH: allowECH}, servedBy(func(conn net.Conn) {
				secure := tls.Server(conn, front)
				_ = secure.Handshake()
				_, _ = io.WriteString(secure, "reached "+secure.ConnectionState().ServerName)
				secure.Close()
			}))
			answer, _ := io.ReadAll(tls.Client(r.tunnel("a.ok.test:443"), &tls.Config{
				ServerName: "hidden.test", InsecureSkipVerify: true,
				EncryptedClientHelloConfigList: []byte(vector(2, echConfig(key, outerName))),
			}))
			r.Close()
			return string(answer) + r.attempts()
		}
		refused := visit(false, "a.ok.test")
		has(t, refused, "--allow-ech")
		lacks(t, refused, "reached")
		same(t, visit(true, "a.ok.test"), "reached hidden.test[{a.ok.test 443 true }]")
		for _, allowECH := range []bool{false, true} {
			refused = visit(allowECH, "public.test")
			has(t, refused, "names public.test:443")
			lacks(t, refused, "reached", "--allow-ech")
		}
	}
}
