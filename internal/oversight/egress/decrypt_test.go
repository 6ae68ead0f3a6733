package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv/tlstest"
)

const canary = "canary/8841+value"

var standIn = placeholderOf("TOKEN", len(canary))

func withSecret(config Config, hosts ...string) Config {
	config.Secrets = append(config.Secrets, Secret{"TOKEN", canary, hosts})
	return config
}

// overTLS gives the rig a server that this process trusts. Without a handler it notes each request.
func overTLS(handler http.HandlerFunc) func(*rig) {
	return func(r *rig) {
		if handler == nil {
			handler = r.noteRequest
		}
		r.server = tlstest.TrustedAuthority(r.t).Serve(r.t, handler).Listener.Addr().String()
	}
}

func (r *rig) noteRequest(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	seen := fmt.Sprintf("%s %s%s %s%s%s", request.Method, request.Host, request.RequestURI,
		request.Header.Get("Authorization"), request.Header.Get("X-Key"), body)
	r.note("serve " + seen)
	if request.URL.Path == "/away" {
		w.Header().Set("Location", "https://other.ok.test/")
		w.WriteHeader(http.StatusFound)
	}
	_, _ = io.WriteString(w, seen)
}

func (r *rig) trusting(name string) *tls.Config {
	roots := must(x509.SystemCertPool())
	roots.AppendCertsFromPEM([]byte(r.rules.Authority()))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

// secure opens TLS to a host, as a jailed program would.
func (r *rig) secure(host string) secureClient {
	conn := tls.Client(r.tunnel(host+":443"), r.trusting(host))
	return secureClient{conn, bufio.NewReader(conn)}
}

type secureClient struct {
	*tls.Conn
	in *bufio.Reader
}

func (c secureClient) send(text string) (*http.Response, error) {
	_, _ = io.WriteString(c, text)
	return http.ReadResponse(c.in, nil)
}

func (c secureClient) ask(text string) string {
	response, err := c.send(text)
	if err != nil {
		return err.Error()
	}
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, errors.Join(errors.New(string(body)), err))
}

func (r *rig) httpClient() *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}), TLSClientConfig: r.trusting("")}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestThePlaceholderIsSwappedInHeadersAlone(t *testing.T) {
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(nil))
	c := r.secure("a.ok.test")
	for _, header := range [][2]string{
		{"Authorization: Bearer " + standIn, "Bearer " + canary},
		{"x-key: " + standIn + "," + standIn, canary + "," + canary},
		{"Authorization: " + basic("m:"+standIn), basic("m:" + canary)},
		{"Authorization: " + basic("me:"+standIn), basic("me:" + canary)},
		{"Authorization: " + strings.TrimRight(basic(standIn+":"), "="), basic(canary + ":")},
	} {
		answer := c.ask(get("/a?q", "Host: a.ok.test", header[0]))
		has(t, r.happened(), "serve GET a.ok.test/a?q "+header[1])
		has(t, answer, "200 GET")
		lacks(t, answer, header[1][len(header[1])-12:])
		same(t, r.attempts(), "[{a.ok.test 443 true  GET /a TOKEN}]")
	}
	c.ask(fmt.Sprintf("POST /%s?%[1]s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%[1]s", standIn, len(standIn)))
	lacks(t, r.happened(), canary)
	has(t, r.attempts(), "got the placeholder of TOKEN", "POST /"+standIn+"}")
}

func TestEachSecretGoesOnlyToItsOwnHosts(t *testing.T) {
	config := withSecret(Config{Allow: []string{"open.ok.test"}, Secrets: []Secret{{"OTHER", "other-value", []string{"other.ok.test"}}}}, "a.ok.test")
	r := newRig(t, config, overTLS(nil))
	for _, host := range []string{"other.ok.test", "open.ok.test"} {
		r.secure(host).ask(get("/", "Host: "+host, "X-Key: "+standIn))
		has(t, r.happened(), "serve GET "+host+"/ "+standIn)
	}
	lacks(t, r.attempts(), " TOKEN}")

	request := must(http.NewRequest(http.MethodGet, "https://a.ok.test/away", nil))
	request.Header.Set("X-Key", standIn) // which Go, like curl -L, sends on
	must(r.httpClient().Do(request)).Body.Close()
	has(t, r.happened(), "a.ok.test/away "+canary, "other.ok.test/ "+standIn)
}

func TestOnlyTheNamedHostsAreDecrypted(t *testing.T) {
	r := newRig(t, withSecret(allow("open.ok.test", "a.ok.test:8443"), "a.ok.test"), overTLS(nil))
	for to, issuer := range map[string]string{"a.ok.test:443": "gojail", "a.ok.test:8443": "authority", "open.ok.test:443": "authority"} {
		host, _, _ := strings.Cut(to, ":")
		conn := tls.Client(r.tunnel(to), r.trusting(host))
		same(t, conn.Handshake(), nil)
		has(t, conn.ConnectionState().PeerCertificates[0].Issuer.CommonName, issuer)
	}
	same(t, must(Parse(allow("a.ok.test"))).Authority(), "")
}

func TestNoSecretGoesOverPlainHTTP(t *testing.T) {
	r := newRig(t, withSecret(Config{}, "a.ok.test"), func(r *rig) {
		r.server = listen(t, func(conn net.Conn) {
			r.note(must(http.ReadRequest(bufio.NewReader(conn))).Header.Get("X-Key"))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nstored ", canary)
		})
	})
	key := "X-Key: " + standIn
	same(t, r.open().ask(get("http://a.ok.test/", key)), "200 stored "+standIn)
	same(t, r.tunnel("a.ok.test:443").ask(get("/", key)), "200 stored "+standIn)
	lacks(t, r.happened(), canary)
	same(t, strings.Count(r.attempts(), "over https://, to a.ok.test GET /}"), 2)
}

func TestAServerThatCannotProveItsNameGetsNothing(t *testing.T) {
	tlstest.TrustedAuthority(t)
	unknown := newRig(t, withSecret(Config{}, "a.ok.test"), func(r *rig) {
		r.server = tlstest.NewAuthority(t).Serve(t, http.HandlerFunc(r.noteRequest)).Listener.Addr().String()
	})
	misnamed := newRig(t, withSecret(Config{}, "a.b.ok.test"), overTLS(nil))
	for host, r := range map[string]*rig{"a.ok.test": unknown, "a.b.ok.test": misnamed} {
		has(t, r.secure(host).ask(get("/", "X-Key: "+standIn)), "502 ", "SSL_CERT_FILE")
		lacks(t, r.happened(), "serve")
		lacks(t, r.attempts(), "TOKEN")
	}
}

func TestADecryptedRequestMustNameItsHost(t *testing.T) {
	r := newRig(t, withSecret(allow("open.ok.test"), "a.ok.test"), overTLS(nil))
	for _, request := range []string{
		get("/", "Host: open.ok.test"), get("/", "Host: a.ok.test:444"), get("http://open.ok.test/", "Host: a.ok.test"),
		get("https://open.ok.test/"), connect("open.ok.test:443"), get("/", "Host: a.ok.test", "Host: open.ok.test"),
	} {
		same(t, r.secure("a.ok.test").ask(request)[:2], "40")
	}
	has(t, fmt.Sprint(tls.Client(r.tunnel("a.ok.test:443"), r.trusting("open.ok.test")).Handshake()), "remote error")
	same(t, r.happened(), "")
	r.Close()
	has(t, r.attempts(), "the TLS hello names open.ok.test")
	same(t, r.Refused(), 7)
}

func TestThePolicyDecidesEachDecryptedRequest(t *testing.T) {
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(nil), func(r *rig) {
		r.decide = func(_ context.Context, a Attempt) error {
			if a.Method != http.MethodGet || a.Path != "/a:b/%C3%A9" {
				return fmt.Errorf("not %s %s", a.Method, a.Path)
			}
			return nil
		}
	})
	c := r.secure("a.ok.test")
	has(t, c.ask(get("/a%3ab/%c3%a9?private")), "200 GET a.ok.test:443/a%3ab/%c3%a9?private")
	r.happened()
	has(t, c.ask("DELETE /a HTTP/1.1\r\n\r\n"), "403 ", "not DELETE /a")
	has(t, r.open().ask(get("http://a.ok.test/b")), "403 ", "not GET /b")
	has(t, r.secure("a.ok.test").ask(get("/x/../a")), "403 ", "read it differently")
	same(t, r.happened(), "")
	lacks(t, r.attempts(), "private")
}

func TestAClientThatPinsIsToldWhy(t *testing.T) {
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(nil))
	during := tls.Client(r.tunnel("a.ok.test:443"), &tls.Config{ServerName: "a.ok.test"})
	has(t, fmt.Sprint(during.Handshake()), "unknown authority")
	after := r.secure("a.ok.test")
	same(t, errors.Join(after.Handshake(), after.CloseWrite()), nil)
	_, _ = io.ReadAll(during.NetConn())
	_, _ = io.ReadAll(after)
	same(t, strings.Count(r.attempts(), "pin no certificate"), 2)
	same(t, r.Refused(), 0)
}

func TestTheAuthorityVouchesOnlyForItsHosts(t *testing.T) {
	for hosts, valid := range map[string]string{"a.ok.test,*.b.test": "a.ok.test x.b.test", "10.0.0.5,[fd00::5]": "10.0.0.5 fd00::5"} {
		a := must(Parse(withSecret(Config{}, strings.Split(hosts, ",")...))).authority
		roots := x509.NewCertPool()
		roots.AddCert(a.certificate)
		for _, host := range []string{"a.ok.test", "x.b.test", "10.0.0.5", "fd00::5", "c.ok.test", "10.0.0.6", "fd00::6"} {
			leaf := must(x509.ParseCertificate(must(a.certify(host)).Certificate[0]))
			_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
			if (err == nil) != strings.Contains(valid, host) || len(leaf.AuthorityKeyId) == 0 {
				t.Errorf("the authority for %s, about %s: %v", hosts, host, err)
			}
		}
	}
}

func TestBadSecretsAreRefusedWithoutTheirValues(t *testing.T) {
	for want, secrets := range map[string][]Secret{
		"name of a variable":    {{canary, canary, []string{"a.test"}}},
		"from 6 bytes":          {{"A", " abc\n\n\n", []string{"a.test"}}},
		"16 KiB":                {{"A", strings.Repeat(canary, 1000), []string{"a.test"}}},
		"one line":              {{"A", canary + "\r\nX: y", []string{"a.test"}}},
		"no host":               {{"A", canary, nil}},
		"taken from":            {{"A", canary, []string{canary}}},
		"not a URL":             {{"A", canary, []string{"https://a.test"}}},
		"whole first label":     {{"A", canary, []string{"*"}}},
		"below com have":        {{"A", canary, []string{"*.com"}}},
		"below co.uk have":      {{"A", canary, []string{"*.co.uk:443"}}},
		"below github.io have":  {{"A", canary, []string{"*.GitHub.io."}}},
		"below test have":       {{"A", canary, []string{"*.test"}}},
		"with different values": {{"A", canary, []string{"a.test"}}, {"A", canary + "2", []string{"b.test"}}},
	} {
		_, err := Parse(Config{Secrets: secrets})
		has(t, fmt.Sprint(err), want)
		lacks(t, fmt.Sprint(err), canary)
	}
	rules := must(Parse(Config{Secrets: []Secret{{"A", canary + "\r\n", []string{"*.example.co.uk"}}, {"A", canary, []string{" b.test:8 "}}}}))
	same(t, fmt.Sprint(rules.Secrets(), rules.secrets[0].value), "[{A  [*.example.co.uk b.test:8]}]"+canary)
}

func TestAFloodCannotHideASecretsUse(t *testing.T) {
	var p Proxy
	for port := range 2 * maxAttempts {
		p.log.add(Attempt{Port: port, Allowed: true})
	}
	for _, path := range []string{"/first", "/second"} {
		p.log.add(Attempt{Host: "a.test", Allowed: true, Path: path, Secret: "TOKEN"})
	}
	attempts, _ := p.Take()
	same(t, attempts[len(attempts)-1].Path, "/first")
}

func TestSecretsThroughSquid(t *testing.T) {
	origin := newRig(t, Config{}, overTLS(nil))
	_, port, _ := net.SplitHostPort(origin.server)
	host := "a.ok.test:" + port
	r := newRig(t, withSecret(Config{Pins: []string{"a.ok.test:127.0.0.1"}, Upstream: "http://" + credentials + "@" + startSquid(t)}, host))
	request := must(http.NewRequest(http.MethodGet, "https://"+host+"/", nil))
	request.Header.Set("X-Key", standIn)
	response := must(r.httpClient().Do(request))
	defer response.Body.Close()
	same(t, string(must(io.ReadAll(response.Body))), "GET "+host+"/ "+standIn)
	same(t, origin.happened(), "serve GET "+host+"/ "+canary)
	lacks(t, r.happened(), "dial")
}
