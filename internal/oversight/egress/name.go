package egress

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxName  = 253
	maxLabel = 63
)

// target is a normalised host and a port, which is 0 where none was given.
type target struct {
	host string
	port int
}

func (t target) String() string {
	host := t.host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return strings.TrimSuffix(host+":"+strconv.Itoa(t.port), ":0")
}

// parseTarget reads HOST[:PORT], with an IPv6 address in brackets.
func parseTarget(text string) (target, error) {
	var t target
	if i := strings.LastIndexAny(text, ":]"); i >= 0 && text[i] == ':' {
		port, err := strconv.ParseUint(text[i+1:], 10, 16)
		if err != nil || port == 0 {
			return target{}, errors.New("the port must be from 1 to 65535")
		}
		text, t.port = text[:i], int(port)
	}
	var err error
	if strings.HasPrefix(text, "[") {
		var address netip.Addr
		address, err = parseAddress(text)
		t.host = address.String()
	} else {
		t.host, err = normalise(text)
	}
	return t, err
}

// parseAddress reads an IP address, with or without brackets around an IPv6 one.
func parseAddress(text string) (netip.Addr, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && strings.Contains(text, ":") {
		text = text[1 : len(text)-1]
	}
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, errors.New("write an address as 192.0.2.1 or [2001:db8::1], with no zone")
	}
	return address.Unmap(), nil
}

// normalise returns the one spelling of a name or IPv4 address by which it is matched,
// resolved and reported: lower-case ASCII with no final dot.
func normalise(name string) (string, error) {
	if len(name) > utf8.UTFMax*maxName || !utf8.ValidString(name) {
		return "", errors.New("a host name is text of at most 253 characters")
	}
	// Underscores and doubled hyphens are outside the standard, but real hosts have them.
	profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	name, err := profile.ToASCII(name)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > maxName {
		return "", errors.New("it is not a valid host name of at most 253 characters")
	}
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel || !only(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") {
			return "", errors.New("a host name has 1 to 63 letters, digits, hyphens or underscores between dots; " +
				"an IPv6 address goes in brackets")
		}
	}
	// Some resolvers read 2130706433, 0177.1 and 0x7f.1 as addresses, and others as names.
	hex, isHex := strings.CutPrefix(label, "0x")
	if only(label, "0123456789") || isHex && only(hex, "0123456789abcdef") {
		if _, err := parseAddress(name); err != nil {
			return "", err
		}
	}
	return name, nil
}

func only(s, alphabet string) bool { return strings.Trim(s, alphabet) == "" }

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
