package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/gojail/gojail/internal/fault"
)

const maxPorts = 64

// planPorts comes after planNetwork, whose proxy has a port of the jail's.
func (p *Planner) planPorts() error {
	const highest = 65535
	ports := slices.Clone(p.Spec.Ports)
	if len(ports) > maxPorts {
		return fault.Invalid("%d published ports are too many: the limit is %d", len(ports), maxPorts)
	}
	for i := range ports {
		port := &ports[i]
		port.HostIP = cmp.Or(port.HostIP, "127.0.0.1")
		_, badAddress := netip.ParseAddr(port.HostIP)
		switch {
		case port.Jail < 1 || port.Jail > highest || port.Host < 0 || port.Host > highest:
			return fault.Invalid("--publish %d:%d is out of range: a port is 1 to %d", port.Host, port.Jail, highest)
		case badAddress != nil:
			return fault.Invalid("--publish: %.60q is not an IP address of the host's, such as 127.0.0.1 or 0.0.0.0", port.HostIP)
		case port.Jail == p.Common.ProxyPort:
			return fault.Invalid("--publish %d would let others use the proxy of --allow-host: serve on another port", port.Jail)
		case slices.ContainsFunc(ports[:i], func(other Port) bool { return other.Jail == port.Jail }):
			return fault.Invalid("--publish names the jail's port %d twice: give it once", port.Jail)
		}
	}
	p.Spec.Ports, p.Common.Dials = ports, len(ports) > 0
	return nil
}

// RefuseFixedPorts is for a Spec with many boxes.
func (p *Planner) RefuseFixedPorts() error {
	for _, port := range p.Spec.Ports {
		if port.Host != 0 {
			return fault.Invalid("a pool has many jails, and only one could have the host's port %d: "+
				"give --publish %d, and read each one's port from `ports` in its results", port.Host, port.Jail)
		}
	}
	return nil
}
