//go:build !lean

package egress

import (
	"net"
	"net/netip"
	"slices"
)

// isPublic reports whether an address belongs to the internet at large.
func isPublic(address netip.Addr) bool {
	address = address.Unmap()
	bytes := address.As16()
	switch {
	case within(address, "64:ff9b::/96"): // NAT64
		return isPublic(netip.AddrFrom4([4]byte(bytes[12:])))
	case within(address, "2002::/16"): // 6to4
		return isPublic(netip.AddrFrom4([4]byte(bytes[2:])))
	case address.Is6():
		// Loopback, link-local, unique local, multicast and IPv4-compatible addresses all
		// lie outside 2000::/3, and no prefix contains an address that has a zone.
		return within(address, "2000::/3") && !within(address,
			"2001::/23",                  // protocol assignments, with Teredo
			"2001:db8::/32", "3fff::/20", // documentation
		)
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && !within(address,
		"0.0.0.0/8",                                         // this host
		"100.64.0.0/10",                                     // carrier NAT, with Alibaba's metadata
		"168.63.129.16/32",                                  // Azure's host agent
		"192.0.0.0/24",                                      // protocol assignments, with Oracle's metadata
		"192.88.99.0/24",                                    // 6to4 relays
		"198.18.0.0/15",                                     // benchmarking
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", // documentation
		"240.0.0.0/4", // reserved
	)
}

func within(address netip.Addr, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return netip.MustParsePrefix(prefix).Contains(address)
	})
}

// ownAddresses lists this machine's addresses. Even a public one leads to local services
// without passing the firewall in front of them.
func ownAddresses() []netip.Addr {
	assigned, _ := net.InterfaceAddrs() // where netlink is denied, the fixed ranges still hold
	var own []netip.Addr
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}
