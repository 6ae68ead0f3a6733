//go:build !lean

package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"golang.org/x/net/publicsuffix"
)

// An authority vouches for the proxy to the jails of one Rules. Its key never leaves this process's memory.
type authority struct {
	certificate    *x509.Certificate
	key, serverKey *ecdsa.PrivateKey
	sessions       tls.ClientSessionCache // each request has a connection of its own, so most can resume
}

func newAuthority(hosts []rule) (_ *authority, err error) {
	a := &authority{sessions: tls.NewLRUClientSessionCache(0)}
	for _, key := range [...]**ecdsa.PrivateKey{&a.key, &a.serverKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	// crypto/x509 adds the key identifiers, on which Python 3.13 insists.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "gojail run " + rand.Text()[:8]},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(10, 0, 0), // as long as a pool may last
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	constrain(template, hosts)
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err == nil {
		a.certificate, err = x509.ParseCertificate(der)
	}
	return a, err
}

// constrain covers both kinds of name, since a kind with no constraint is free.
func constrain(template *x509.Certificate, hosts []rule) {
	template.PermittedDNSDomainsCritical = true
	for _, h := range hosts {
		address := net.ParseIP(h.host)
		if short := address.To4(); short != nil {
			address = short
		}
		if bits := 8 * len(address); bits > 0 {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: address, Mask: net.CIDRMask(bits, bits)})
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, h.host)
		}
	}
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.ExcludedIPRanges = []*net.IPNet{
			{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
		}
	}
}

func (a *authority) inPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

// certify signs afresh each time, which costs less than a handshake, and keeps nothing that a jail could make grow.
func (a *authority) certify(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "gojail proxy"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(0, 0, 7),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.serverKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.serverKey}, err
}

// isSharedDomain reports whether the names directly below a domain have different owners, as in com or github.io.
func isSharedDomain(domain string) bool {
	suffix, _ := publicsuffix.PublicSuffix("any." + domain)
	return len(suffix) >= len(domain)
}
