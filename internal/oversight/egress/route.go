//go:build !lean

package egress

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// upstreamLookup bounds a look-up whose answer the upstream proxy does not need:
// behind a proxy, DNS queries often go unanswered.
const upstreamLookup = time.Second

// route is an admitted target and the way to it.
type route struct {
	target
	addresses []netip.Addr // checked; nil if the upstream proxy is to be given the host
}

// admit decides an attempt. The order matters: even a look-up would carry a refused name out.
func (p *Proxy) admit(ctx context.Context, to target, asked inspection) (route, error) {
	if !p.rules.allows(to) {
		return route{}, p.rules.notAllowed(to)
	}
	if p.decide != nil {
		err := p.decide(ctx, Attempt{Host: to.host, Port: to.port, Method: asked.method, Path: asked.path})
		if err != nil && ctx.Err() != nil {
			return route{}, refusal(to, "--policy had not allowed %s when %s", to, whyEnded(ctx))
		} else if err != nil {
			return route{}, refusal(to, "%s is refused by --policy: %v", to, err)
		}
	}
	if pinned := p.rules.pins[to.host]; pinned != nil {
		return route{to, pinned}, nil
	}
	found, err := p.resolve(ctx, to.host)
	if err != nil && p.rules.upstream == nil {
		return route{}, failure(to, err)
	}
	var usable, banned []netip.Addr
	for _, address := range found {
		address = address.Unmap()
		// An address with URL rules is not open to other names, whose requests those would miss.
		listed := address.String() == to.host ||
			p.rules.allows(target{address.String(), to.port}) && !p.rules.isNarrowed(address.String())
		if listed || isPublic(address) && !slices.Contains(p.network.own(), address) {
			usable = append(usable, address)
		} else {
			banned = append(banned, address)
		}
	}
	// An upstream proxy chooses among the addresses itself, so all must pass.
	if banned != nil && (usable == nil || p.rules.upstream != nil) {
		return route{}, refusal(to, "%s resolves to a private or local address: allow that with --add-host %s:%s",
			to, to.host, banned[0])
	}
	if p.rules.upstream != nil {
		return route{target: to}, nil
	}
	return route{to, usable}, nil
}

func (r *Rules) notAllowed(to target) *stop {
	if r.isNarrowed(to.host) {
		return refusal(to, "%s is not allowed, since that host gets only what --allow-url names: allow it with %s",
			to, urlFlag(to, "", "/*"))
	}
	return refusal(to, "%s is not allowed: allow it with %s", to, allowFlag(to))
}

func (p *Proxy) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if strings.HasSuffix("."+host, ".localhost") { // loopback by definition, whoever resolves it
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, nil
	}
	if strings.Contains(host, ".") {
		host += "." // or a search domain could make it another name
	}
	timeout := p.limits.connect
	if p.rules.upstream != nil {
		timeout = upstreamLookup
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addresses, err := p.network.lookup(ctx, "ip", host)
	if failed, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(failed.Err) // without the name server's address
	}
	return addresses, err
}

// connect opens a stream to the route's server.
func (s *session) connect(r route) (*link, error) {
	if r.addresses == nil {
		return s.connectUpstream(r.target)
	}
	var first error
	deadline := time.Now().Add(s.limits.connect)
	for i, address := range r.addresses {
		// An address that never answers must leave time for the others.
		left := time.Until(deadline)
		share := min(left, max(left/time.Duration(len(r.addresses)-i), 2*time.Second))
		server, err := s.connectAddress(target{address.String(), r.port}, share)
		if err == nil {
			return server, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (s *session) connectAddress(to target, timeout time.Duration) (*link, error) {
	if s.rules.upstream != nil {
		return s.connectUpstream(to)
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.network.dial(ctx, "tcp", to.String())
	if err != nil {
		return nil, err
	}
	return s.link(conn), nil
}
