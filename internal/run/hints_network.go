package run

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/plan/project"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/shellquote"
)

// triedToConnect rests on the jail's own counters. Wording is for gVisor, and for IPv6.
func triedToConnect(outcome sandbox.Outcome, c *clues) bool {
	return outcome.Unrouted > 0 || c.says("network is unreachable", "network unreachable", "name resolution",
		"could not resolve", "unable to resolve", "eai_again", "enetunreach", "unknownhostexception", "getaddrinfo", "bad address '")
}

func (r *Run) hintAtNoNetwork(outcome sandbox.Outcome, c *clues) {
	if r.planner.Egress != nil || !triedToConnect(outcome, c) && !c.says("offline mode", "--offline", "goproxy=off") {
		return
	}
	if r.planner.Isolation.IsLinux {
		r.Result.Hint("the jail has no network: open a host with --allow-host NAME")
	}
	for _, dir := range r.planner.Projects() {
		for _, cache := range project.WholeCaches(dir) {
			if r.planner.Shared == nil && !r.planner.InVolume(cache.Jail) {
				r.hintOnce("for what you have downloaded already, private packages included, add -v %s",
					shellquote.Word(cache.Host+":"+cache.Jail+":cow"))
			}
		}
	}
}

// hintAtProxy is for a program that had hosts to connect to, and did not ask the proxy.
func (r *Run) hintAtProxy(outcome sandbox.Outcome, c *clues) {
	if r.planner.Egress == nil {
		return
	}
	if triedToConnect(outcome, c) {
		r.Result.Hint("the program tried to connect by itself, but the only way out is the proxy in HTTPS_PROXY: " +
			"tell it to use that; Node's fetch does so from Node 24 on, and before that with undici's EnvHttpProxyAgent")
	}
	for _, allowed := range r.planner.Spec.Network.AllowHosts {
		host, port, err := net.SplitHostPort(allowed)
		if err != nil {
			host, port = strings.Trim(allowed, "[]"), "80"
		}
		if strings.EqualFold(host, "localhost") {
			host = "127.0.0.1"
		}
		address, _ := netip.ParseAddr(host)
		if address.IsLoopback() && len(r.Result.Connections) == 0 && (outcome.Refused > 0 || c.mentions(port) || c.says("refused")) {
			r.hintOnce("%s is the jail's own loopback; to reach the host's, add --add-host host.test:%s "+
				"--allow-host host.test:%s, and connect to host.test", allowed, address, port)
		}
	}
}

func (r *Run) hintOnce(format string, args ...any) {
	result := &r.Result
	result.Hint(format, args...)
	if last := len(result.Hints) - 1; slices.Contains(result.Hints[:last], result.Hints[last]) || last >= 2*maxNotes {
		result.Hints = result.Hints[:last]
	}
}
