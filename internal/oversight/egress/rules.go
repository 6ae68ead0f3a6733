// Package egress is a jail's only way out: an HTTP proxy that reaches the allowed hosts and no others.
//
//	rules, err := egress.Parse(egress.Config{Allow: []string{"*.example.org"}})
//	proxy, err := rules.Serve(listener, nil) // and give the jail rules.Env()
//	...
//	proxy.Close()
//	attempts, dropped := proxy.Take()
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/oversight/endpoint"
)

// Config is the network flags as the user wrote them.
type Config struct {
	Allow    []string // --allow-host HOST[:PORT]
	Pins     []string // --add-host NAME:IP
	Upstream string   // --upstream-proxy URL
	AllowECH bool     // --allow-ech
	URLs     []string // --allow-url
	Secrets  []Secret // --secret
}

// Rules is a valid Config. It never changes, so any number of jails may share it.
type Rules struct {
	allow    []rule
	pins     map[string][]netip.Addr
	upstream *endpoint.Endpoint
	allowECH bool

	urls      []urlRule
	secrets   []secret   // whose hosts are in allow too
	authority *authority // nil if nothing is decrypted
}

type rule struct {
	target
	wildcard bool // for the names below the host, and not the host itself
}

func (r rule) names(host string) bool {
	if r.wildcard {
		return strings.HasSuffix(host, "."+r.host)
	}
	return host == r.host
}

func (r rule) matches(t target) bool {
	return (t.port == r.port || r.port == 0 && isWebPort(t.port)) && r.names(t.host)
}

func anyMatches(rules []rule, t target) bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.matches(t) })
}

// spell writes rules as --allow-host takes them.
func spell(rules []rule) (texts []string) {
	for _, r := range rules {
		text := r.String()
		if r.wildcard {
			text = "*." + text
		}
		if !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// Parse checks a Config without touching the network. Its errors never quote credentials.
func Parse(config Config) (*Rules, error) {
	rules := &Rules{pins: map[string][]netip.Addr{}, allowECH: config.AllowECH}
	for _, text := range config.Allow {
		allowed, err := parseRule(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--allow-host %q: %w", withoutCredentials(text), err)
		}
		rules.allow = append(rules.allow, allowed)
	}
	for _, text := range config.Pins {
		name, address, err := parsePin(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--add-host %q: %w", withoutCredentials(text), err)
		}
		rules.pins[name] = append(rules.pins[name], address)
	}
	if config.Upstream != "" {
		upstream, err := endpoint.Parse(config.Upstream)
		if err == nil && upstream.URL.RequestURI() != "/" {
			err = errors.New("a proxy's URL has no path")
		}
		if err != nil {
			return nil, fmt.Errorf("--upstream-proxy: %w", err)
		}
		rules.upstream = upstream
	}
	return rules, rules.addDecrypted(config)
}

func (r *Rules) addDecrypted(config Config) (err error) {
	for _, given := range config.Secrets {
		if err := r.addSecret(given); err != nil {
			return err
		}
	}
	for _, text := range config.URLs {
		if name := r.SecretIn(text); name != "" {
			return fmt.Errorf("--allow-url holds the value of the secret %s, which goes only in headers: leave it out", name)
		}
		u, err := parseURLRule(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--allow-url %.200q: %w", withoutCredentials(text), err)
		}
		r.urls = append(r.urls, u)
	}
	if hosts := r.decrypted(); hosts != nil {
		r.authority, err = newAuthority(hosts)
	}
	return err
}

// parseDecrypted reads the host of a secret or a URL rule.
func parseDecrypted(text string) (rule, error) {
	host, err := parseRule(text)
	if err == nil && host.wildcard && isSharedDomain(host.host) {
		err = fmt.Errorf("the names below %s have many owners: give a whole host, or a domain such as *.example.org", host.host)
	}
	return host, err
}

func (r *Rules) decrypted() (hosts []rule) {
	for _, s := range r.secrets {
		hosts = append(hosts, s.hosts...)
	}
	for _, u := range r.urls {
		hosts = append(hosts, u.host)
	}
	return hosts
}

// Decrypted lists the hosts that secrets and URL rules open, as --allow-host would name them.
func (r *Rules) Decrypted() []string { return spell(r.decrypted()) }

// Inspects reports whether the proxy reads the requests to a host, even in TLS.
func (r *Rules) Inspects(host string, port int) bool {
	return r.isNarrowed(host) || slices.ContainsFunc(r.secrets, func(s secret) bool { return anyMatches(s.hosts, target{host, port}) })
}

// Authority returns the certificate that a jail must trust, in PEM, or "" if nothing is decrypted.
func (r *Rules) Authority() string {
	if r.authority == nil {
		return ""
	}
	return r.authority.inPEM()
}

func parseRule(text string) (rule, error) {
	if strings.ContainsAny(text, "/@, ") {
		return rule{}, errors.New("give one HOST or HOST:PORT, such as example.org, " +
			"and not a URL, a range or a list")
	}
	if address, err := parseAddress(text); err == nil {
		return rule{target: target{host: address.String()}}, nil
	}
	text, wildcard := strings.CutPrefix(text, "*.")
	t, err := parseTarget(text)
	if strings.Contains(text, "*") || wildcard && isAddress(t.host) {
		err = errors.New("a wildcard is the whole first label of a name, as in *.example.org")
	}
	return rule{t, wildcard}, err
}

func parsePin(text string) (string, netip.Addr, error) {
	i := strings.IndexAny(text, ":=") // Docker takes either
	if i < 0 {
		return "", netip.Addr{}, errors.New("write NAME:IP, such as api.example.org:10.0.0.5")
	}
	name, err := normalise(text[:i])
	if err != nil {
		return "", netip.Addr{}, err
	}
	if isAddress(name) {
		return "", netip.Addr{}, errors.New("only a name can be pinned: write NAME:IP")
	}
	address, err := parseAddress(text[i+1:])
	return name, address, err
}

func withoutCredentials(text string) string {
	if i := strings.LastIndex(text, "@"); i >= 0 {
		text = "..." + text[i:]
	}
	return text
}

// allows reports whether any request may go to a target.
func (r *Rules) allows(t target) bool {
	if r.isNarrowed(t.host) {
		return slices.ContainsFunc(r.urls, func(u urlRule) bool { return u.host.matches(t) })
	}
	return anyMatches(r.allow, t)
}

func isWebPort(port int) bool { return port == 80 || port == 443 }

// allowFlag is the flag that would allow the target.
func allowFlag(t target) string {
	if isWebPort(t.port) {
		t.port = 0
	}
	return "--allow-host " + t.String()
}
