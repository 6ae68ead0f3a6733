package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestMatching(t *testing.T) {
	rules := must(Parse(allow(" Example.ORG. ", "*.ok.test:8080", "bücher.test", "r3---a_b.test", "10.0.0.5:81", "2001:db8::1", "[::ffff:10.0.0.6]:81")))
	for text, want := range map[string]bool{
		"example.org:80": true, "EXAMPLE.org.:443": true, "ｅxample。org:443": true, "example.org:8080": false,
		"a.example.org:80": false, "example.org.evil.test:80": false, "anexample.org:80": false,
		"a.ok.test:8080": true, "a.b.ok.test:8080": true, "ok.test:8080": false, "notok.test:8080": false, "a.ok.test:80": false,
		"xn--bcher-kva.test:443": true, "BÜCHER.test:443": true, "bucher.test:443": false, "r3---a_b.test:80": true,
		"10.0.0.5:81": true, "[::ffff:a00:5]:81": true, "10.0.0.5:80": false, "[2001:DB8:0::1]:443": true, "10.0.0.6:81": true,
	} {
		if to, err := parseTarget(text); err != nil || rules.allows(to) != want {
			t.Errorf("%s: want %v, %v", text, want, err)
		}
	}
}

var malformedTargets = []string{
	"", ".", ".ok.test", "a..ok.test", "a.ok.test..", "a b.ok.test", "a\x00.ok.test", "a\r\n.ok.test", "a%2e.ok.test", "\xff.ok.test",
	"evil.test/.ok.test", "evil.test\\.ok.test", "evil.test#.ok.test", "evil.test／.ok.test", "u@a.ok.test", "xn--a.ok.test", "*.ok.test",
	strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 125) + "test", "a.test:", "a.test:0", "a.test:65536", "a.test:+80", "a.test:80:80",
	"2130706433", "0177.0.0.1", "0x7f.1", "0X7F000001", "127.1", "127.0.0.01", "0", "0x", "１２７.1", "a.test.1",
	"[fe80::1%eth0]", "[127.0.0.1]", "[a.test]", "[::1", "::1", "[::1]x",
}

func TestMalformedTargets(t *testing.T) {
	for _, text := range malformedTargets {
		if to, err := parseTarget(text); err == nil {
			t.Errorf("%q is read as %s", text, to)
		}
	}
}

func FuzzTarget(f *testing.F) {
	for _, text := range append(malformedTargets, "Bücher.test.:80", "[::ffff:1.2.3.4]:1") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Parse(Config{Allow: []string{text}})
		_, _ = Parse(Config{Pins: []string{text}})
		_, _ = Parse(Config{Upstream: text})
		if to, err := parseTarget(text); err == nil {
			if again, err := parseTarget(to.String()); err != nil || again != to || printable(to.host, maxName) != to.host {
				t.Errorf("%q, then %q, %v", to, again, err)
			}
		}
	})
}

func TestParseSaysWhatToWriteAndKeepsSecrets(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{allow("https://u:secret@a.test/"), "not a URL"},
		{allow("10.0.0.0/8"), "a range"},
		{allow("*"), "*.example.org"},
		{allow("a*.test"), "*.example.org"},
		{allow("*.1.2.3.4"), "*.example.org"},
		{allow("a.test:http"), "port"},
		{allow(""), "--allow-host"},
		{Config{Pins: []string{"a.test"}}, "NAME:IP"},
		{Config{Pins: []string{"a.test:b.test"}}, "write an address"},
		{Config{Pins: []string{"1.2.3.4:10.0.0.1"}}, "only a name"},
		{Config{Upstream: "socks5://u:secret@a.test"}, "--upstream-proxy"},
		{Config{Upstream: "http://u:secret@a.test/proxy.pac"}, "no path"},
	} {
		_, err := Parse(c.config)
		if err == nil {
			t.Fatalf("%v is accepted", c.config)
		}
		has(t, err.Error(), c.want)
		lacks(t, err.Error(), "secret")
	}
}

// admitted puts a name that resolves to the addresses to the decision alone: nothing can be dialled.
func admitted(config Config, addresses ...string) string {
	p := must(Parse(config)).newProxy(nil)
	p.network = network{
		own: func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("8.8.4.4")} },
		lookup: func(context.Context, string, string) (found []netip.Addr, _ error) {
			for _, address := range addresses {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		},
	}
	r, err := p.admit(context.Background(), target{config.Allow[0], 443}, inspection{})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(r.addresses)
}

func TestPrivateAddressesNeedAPinOrAListing(t *testing.T) {
	for address := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.1.1.1 172.31.0.1 192.168.0.1 169.254.169.254
		100.100.100.200 168.63.129.16 192.0.0.192 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255 8.8.4.4 ::ffff:8.8.4.4
		:: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:0:127.0.0.1 fe80::1 fe80::1%eth0 2606:4700::1%eth0 fec0::1 fd00:ec2::254 ff02::1
		64:ff9b::169.254.169.254 64:ff9b:1::1 2002:7f00:1:: 2002:a9fe:a9fe::1 2001:0:1::1`) {
		has(t, admitted(allow("a.test"), address), "private or local", "--add-host a.test:")
	}
	for address := range strings.FieldsSeq("1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 64:ff9b::101:101 2002:101:101::1") {
		same(t, admitted(allow("a.test"), "10.0.0.1", address), "["+address+"]")
	}
	same(t, admitted(allow("a.test", "10.0.0.1"), "10.0.0.2", "10.0.0.1"), "[10.0.0.1]")
	same(t, admitted(allow("10.0.0.1")), "[10.0.0.1]")
	has(t, admitted(allow("a.test", "10.0.0.1:81"), "10.0.0.1"), "private")
	has(t, admitted(allow("a.localhost"), "1.1.1.1"), "private")
	same(t, admitted(Config{Allow: []string{"a.test"}, Pins: []string{"A.test.:10.0.0.1", "a.test=[::1]"}}, "1.1.1.1"), "[10.0.0.1 ::1]")
	has(t, admitted(Config{Allow: []string{"a.test"}, Upstream: "http://proxy.test"}, "1.1.1.1", "10.0.0.1"), "private")
	same(t, slices.Contains(ownAddresses(), netip.MustParseAddr("127.0.0.1")), true)
}

func TestTheJailsOwnNameStaysDirect(t *testing.T) {
	has(t, strings.Join(must(Parse(Config{})).Env("jail"), " "), "127.0.0.0/8,jail no_proxy=")
}

func TestARefusedNameIsNeverLookedUp(t *testing.T) {
	r := newRig(t, Config{Allow: []string{"*.ok.test"}, Pins: []string{"pinned.test:10.0.0.1"}}, func(r *rig) {
		r.decide = func(_ context.Context, a Attempt) error {
			return errors.New("no\r\nto " + target{a.Host, a.Port}.String())
		}
	})
	has(t, r.open().ask(connect("pinned.test:443")), "403 ", "--allow-host pinned.test\n")
	has(t, r.open().ask(get("http://A.ok.test/")), "403 ", "refused by --policy: no??to a.ok.test:80")
	same(t, r.happened(), "")
	same(t, r.Refused(), 2)
}

func TestAFloodHidesNoOtherKindOfAttempt(t *testing.T) {
	var p Proxy
	for range 1000 {
		p.log.add(Attempt{Host: "same", Allowed: true})
	}
	for port := range 2000 {
		p.log.add(Attempt{Host: "refused", Port: port})
	}
	p.log.add(Attempt{Host: "new", Allowed: true})
	attempts, dropped := p.Take()
	same(t, len(attempts), maxRepeats+maxAttempts+1)
	same(t, len(attempts)+dropped, 3001)
	same(t, attempts[len(attempts)-1].Host, "new")
	attempts, dropped = p.Take()
	same(t, len(attempts)+dropped, 0)
	same(t, p.Refused(), 2000)
}
