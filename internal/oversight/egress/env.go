package egress

import (
	"strconv"
	"strings"
)

// Port is where the proxy listens on the jail's 127.0.0.1: above the ephemeral range, and no service's habit.
const Port = 61080

// Where a jail finds the Authority: alone, and after the authorities that it would trust anyway.
const (
	TrustDir      = "/etc/gojail-tls"
	AuthorityFile = TrustDir + "/authority.pem"
	BundleFile    = TrustDir + "/bundle.pem"
)

// Env returns the variables, as NAME=VALUE, that lead a jailed program to the proxy.
// The jail's loopback stays direct, as do its own names.
func (r *Rules) Env(ownNames ...string) []string {
	proxy := "http://127.0.0.1:" + strconv.Itoa(Port)
	direct := strings.Join(append([]string{"localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"}, ownNames...), ",")
	env := []string{
		"HTTP_PROXY=" + proxy, "http_proxy=" + proxy,
		"HTTPS_PROXY=" + proxy, "https_proxy=" + proxy,
		"NO_PROXY=" + direct, "no_proxy=" + direct,
		"NODE_USE_ENV_PROXY=1",
	}
	if r.authority == nil {
		return env
	}
	env = append(env, "NODE_EXTRA_CA_CERTS="+AuthorityFile)
	for _, name := range [...]string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT"} {
		env = append(env, name+"="+BundleFile)
	}
	for _, s := range r.secrets {
		env = append(env, s.name+"="+s.placeholder)
	}
	return env
}
