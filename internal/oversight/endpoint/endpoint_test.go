package endpoint

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv/tlstest"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"http://a.test":               "http://a.test a.test:80 ",
		" HTTPS://[::1]/x ":           "https://[::1]/x [::1]:443 ",
		"http://u:p%40%2F@a.test:312": "http://a.test:312 a.test:312 Basic dTpwQC8=",
		"https://:token@a.test":       "https://a.test a.test:443 Bearer token",
	} {
		e, err := Parse(text)
		if got := e.URL.String() + " " + e.address + " " + e.Authorization; err != nil || got != want {
			t.Errorf("%s: %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"u:secret@a.test", "socks5://u:secret@a.test", "http://u:secret%zz@a.test", "http://u:secret",
		"http://u:1/secret@a.test", "http://u:1#secret@a.test", "http://u:?secret@a.test", "http://u:secret@a.test:65536", "http://u:secret@"} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestACertificateIsVerified(t *testing.T) {
	trusted := tlstest.TrustedAuthority(t).Serve(t, http.NotFoundHandler()).URL
	for url, valid := range map[string]bool{
		trusted: true,
		strings.Replace(trusted, "127.0.0.1", "localhost", 1):        false,
		tlstest.NewAuthority(t).Serve(t, http.NotFoundHandler()).URL: false,
	} {
		e, _ := Parse(url)
		conn, err := e.Dial(t.Context())
		if err == nil {
			conn.Close()
		}
		if valid != (err == nil) || !valid && !strings.Contains(err.Error(), "SSL_CERT_FILE") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
