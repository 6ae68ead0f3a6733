package egress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
)

func TestAURLRuleHoldsMethodAndPath(t *testing.T) {
	r := newRig(t, withSecret(Config{Allow: []string{"a.ok.test", "a.ok.test:8443"}, URLs: []string{
		" get, Head  HTTPS://A.ok.test/me/* ", "POST https://a.ok.test:443/one", "https://a.ok.test/p/a%2fb/*", "https://a.ok.test/é*",
	}}, "a.ok.test"), overTLS(nil))
	for request, want := range map[string]string{
		"GET /me/": "200", "GET /me/a/b.c?x=../y": "200", "GET /me/a%20b%2B~%7E": "200", "GET /me/@scope%2fname": "200",
		"POST /one?q": "200", "PUT /p/a%2Fb/c": "200", "GET /%c3%a9t%C3%A9": "200", "GET /me/.git/..a": "200",

		"DELETE /me/a": "--allow-url 'DELETE https://a.ok.test/me/a'", "GET /me": "no rule", "GET /men/a": "no rule",
		"GET /ME/a": "no rule", "POST /one/": "no rule", "POST /one%3F": "no rule", "GET /one": "no rule",
		"GET /me/a%2fb": "'GET https://a.ok.test/me/a%2Fb'", "GET /me%2fa": "no rule", "GET /p/a/b/c": "no rule",
		"GET /it's*": "/it%27s%2A'", "get /me/a": "capitals", "GET /me/a?_method=DELETE": "_method",

		"GET /me/../you": "dots", "GET /me/./a": "dots", "GET /me/..": "dots", "GET /me/..%2fyou": "dots",
		"GET /me/@a%2f..": "dots", "GET /me/..%20/you": "dots", "GET /me/..%3F": "dots", "GET /me/%EF%BC%8E%EF%BC%8E/you": "dots",
		"GET /me/%2e%2E/you": "encoded letter", "GET /%6de/a": "encoded letter", "GET /me/%252e%252e/you": "twice",
		"GET /me/%25u002e": "twice", "GET /me/..;/you": "a ;", `GET /me/..\you`: `a \`, "GET /me/..%5cyou": `a \`,
		"GET /me//a": "doubled", "GET //me/a": "doubled", "GET /me/a%EF%BC%8Fb": "disguised", "GET /me/a%00": "control",
		"GET /me/%c0%ae%c0%ae/you": "UTF-8", "GET /me/a#/../../you": "no #", "OPTIONS *": "start with",
	} {
		answer := r.secure("a.ok.test").ask(request + " HTTP/1.1\r\n\r\n")
		if reached := r.happened() != ""; !strings.Contains(answer, want) || reached != (want == "200") {
			t.Errorf("%s: reached the server: %t; got %s", request, reached, answer)
		}
	}
	for _, header := range []string{"X-HTTP-Method-Override: DELETE", "x_http_method: DELETE", "X-Original-URL: /you"} {
		has(t, r.secure("a.ok.test").ask(get("/me/a", header)), "403 ", "another method or path")
	}
	has(t, r.open().ask(get("http://a.ok.test/me/a")), "403 ", "use https://")
	has(t, r.tunnel("a.ok.test:443").ask(get("/me/a")), "403 ", "use https://")
	has(t, r.open().ask(connect("a.ok.test:8443")), "403 ", "--allow-url 'https://a.ok.test:8443/*'")
	same(t, r.happened(), "")
}

func TestWithOnlyASecretAnyPathPasses(t *testing.T) {
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(nil))
	same(t, r.secure("a.ok.test").ask(get("/a%2Fb//c;d%2E")), "200 GET a.ok.test:443/a%2Fb//c;d%2E ")
}

func TestMalformedURLRules(t *testing.T) {
	for text, want := range map[string]string{
		"a.test/x": "write [METHOD", "http://a.test/": "write [METHOD", "GEThttps://a.test/": "write [METHOD",
		"GET POST https://a.test/": "commas", "GET, https://a.test/": "commas", "* https://a.test/": "commas",
		"https://a.test": "/*", "https://a.test/a?b": "query", "https://a.test/*/b": "end of a path", "https://a.test/**": "end of a path",
		"https://a.test/ GET": "methods first", "https://a.test/a,https://b.test/": "of its own", "https://a.test/../*": "dots",
		"https://a.test/%*": "stray", "https:///a": "host name", "https://*.com/*": "many owners", "https://a.test:0/": "port",
		"https://me:hunter2@a.test/": "...@a.test", "https://a.test/" + canary: "value of the secret TOKEN",
	} {
		_, err := Parse(withSecret(Config{URLs: []string{text}}, "a.test"))
		has(t, fmt.Sprint(err), "--allow-url", want)
		lacks(t, fmt.Sprint(err), "hunter2", canary)
	}
}

func TestAnAddressWithURLRulesIsNotOpenToOtherNames(t *testing.T) {
	p := must(Parse(Config{Allow: []string{"a.test", "10.0.0.5"}, URLs: []string{"https://10.0.0.5/a"}})).newProxy(nil)
	p.network = network{own: func() []netip.Addr { return nil }, lookup: func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("10.0.0.5")}, nil
	}}
	_, err := p.admit(t.Context(), target{"a.test", 443}, inspection{})
	has(t, fmt.Sprint(err), "private")
	_, err = p.admit(t.Context(), target{"10.0.0.5", 443}, inspection{})
	same(t, err, nil)
}

// However a server decodes and cleans a path that has passed, it stays beneath the rule. And the rule that a refusal names allows it.
func TestAPathThatPassesStaysBeneathItsRule(t *testing.T) {
	random, to := rand.New(rand.NewPCG(17, 1)), target{"a.test", 443}
	parts := []string{"/", "/", ".", "..", "a", "@", "%2f", "%2e", "%25", "2e", "2f", "%5c", `\`, ";", "%3b", "%20", "%3f", "*", "'", "é"}
	rule, passed := must(parseURLRule("https://a.test/me/*")), 0
	for range 50_000 {
		written := "/me/"
		for range random.IntN(7) {
			written += parts[random.IntN(len(parts))]
		}
		canonical, err := canonicalPath(written)
		if err != nil {
			continue
		}
		named, err := parseURLRule(strings.Trim(strings.TrimPrefix(urlFlag(to, "GET", canonical), "--allow-url "), "'"))
		if err != nil || !named.matches(to, "GET", canonical) {
			t.Fatalf("%s is not allowed by its own rule: %v", written, err)
		}
		for read := written; rule.matches(to, "GET", canonical); passed++ {
			for _, cut := range []string{";", "?", " "} {
				short, _, _ := strings.Cut(strings.ReplaceAll(read, `\`, "/"), cut)
				if !strings.HasPrefix(path.Clean(short)+"/", "/me/") {
					t.Fatalf("%s can be read as %s", written, short)
				}
			}
			next, err := url.PathUnescape(read)
			if err != nil || next == read {
				break
			}
			read = next
		}
	}
	same(t, passed > 1000, true)
}
