// Package tlstest gives tests a certificate authority.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Authority has signed one certificate, for 127.0.0.1 and *.ok.test.
type Authority struct {
	File   string // its own certificate, in PEM
	Server tls.Certificate
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t testing.TB) Authority {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	sign := func(template, parent *x509.Certificate) *x509.Certificate {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), key)
		check(t, err)
		certificate, err := x509.ParseCertificate(der)
		check(t, err)
		return certificate
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	root = sign(root, root)
	leaf := sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "server"},
		DNSNames: []string{"*.ok.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}, root)
	file := filepath.Join(t.TempDir(), "authority.pem")
	check(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw}), 0o600))
	return Authority{file, tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}}
}

// Serve starts an HTTPS server on loopback, until the test ends.
func (a Authority) Serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{a.Server}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

var (
	trust   sync.Once
	trusted Authority
)

// TrustedAuthority returns the authority that this process trusts, without a File. Go reads SSL_CERT_FILE
// only once, so a test that verifies any certificate calls this first.
func TrustedAuthority(t testing.TB) Authority {
	t.Helper()
	trust.Do(func() {
		authority := NewAuthority(t)
		t.Setenv("SSL_CERT_FILE", authority.File)
		_, err := x509.SystemCertPool()
		check(t, err)
		trusted.Server = authority.Server
	})
	return trusted
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
