package options

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gojail/gojail/jail"
)

func (o *Jail) readPorts(spec *jail.Spec) error {
	for _, text := range splitLists(o.ports) {
		port, err := parsePort(text)
		if err != nil {
			return fmt.Errorf("--publish %.60s: %w; write it as 8000, 8080:8000 or 0.0.0.0:8080:8000", text, err)
		}
		spec.Ports = append(spec.Ports, port)
	}
	return nil
}

// parsePort reads Docker's form, from the right, since an IPv6 address has colons.
func parsePort(text string) (port jail.Port, _ error) {
	text, protocol, _ := strings.Cut(keyword(text), "/")
	if protocol != "" && protocol != "tcp" {
		return port, errors.New("only TCP can be published")
	}
	parts := strings.Split(text, ":")
	for i, field := range [...]*int{&port.Jail, &port.Host} {
		if len(parts) == 0 {
			break
		}
		part := strings.TrimSpace(parts[len(parts)-1])
		parts = parts[:len(parts)-1]
		number, err := strconv.ParseUint(part, 10, 16)
		if isLeftOut := i == 1 && part == ""; !isLeftOut && (err != nil || i == 0 && number == 0) {
			return port, fmt.Errorf("%.20q is not one port, from 1 to 65535", part)
		}
		*field = int(number)
	}
	if port.HostIP = strings.Trim(strings.Join(parts, ":"), "[] "); port.HostIP == "localhost" {
		port.HostIP = ""
	}
	return port, nil
}
