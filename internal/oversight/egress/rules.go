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
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/oversight/endpoint"
)

// Port is where the proxy listens on the jail's 127.0.0.1: above the ephemeral range, and no service's habit.
const Port = 61080

// Config is the network flags as the user wrote them.
type Config struct {
	Allow    []string // --allow-host HOST[:PORT]
	Pins     []string // --add-host NAME:IP
	Upstream string   // --upstream-proxy URL
	AllowECH bool     // --allow-ech
}

// Rules is a valid Config. It never changes, so any number of jails may share it.
type Rules struct {
	allow    []rule
	pins     map[string][]netip.Addr
	upstream *endpoint.Endpoint
	allowECH bool
}

type rule struct {
	target
	wildcard bool // for the names below the host, and not the host itself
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
	return rules, nil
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

func (r *Rules) allows(t target) bool {
	return slices.ContainsFunc(r.allow, func(allowed rule) bool {
		if t.port != allowed.port && (allowed.port != 0 || !isWebPort(t.port)) {
			return false
		}
		if allowed.wildcard {
			return strings.HasSuffix(t.host, "."+allowed.host)
		}
		return t.host == allowed.host
	})
}

func isWebPort(port int) bool { return port == 80 || port == 443 }

// allowFlag is the flag that would allow the target.
func allowFlag(t target) string {
	if isWebPort(t.port) {
		t.port = 0
	}
	return "--allow-host " + t.String()
}

// Env returns the variables, as NAME=VALUE, that lead a jailed program to the proxy.
// The jail's loopback stays direct, as do its own names.
func (*Rules) Env(ownNames ...string) []string {
	proxy := "http://127.0.0.1:" + strconv.Itoa(Port)
	direct := strings.Join(append([]string{"localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"}, ownNames...), ",")
	return []string{
		"HTTP_PROXY=" + proxy, "http_proxy=" + proxy,
		"HTTPS_PROXY=" + proxy, "https_proxy=" + proxy,
		"NO_PROXY=" + direct, "no_proxy=" + direct,
		"NODE_USE_ENV_PROXY=1",
	}
}
