package options

import (
	"testing"

	"github.com/gojail/gojail/jail"
)

func TestPortsAreReadAsDockerWritesThem(t *testing.T) {
	for text, want := range map[string]jail.Port{
		"8000": {Jail: 8000}, " 8080:80/TCP": {Jail: 80, Host: 8080}, "0:80": {Jail: 80}, "localhost:1:2": {Jail: 2, Host: 1},
		"0.0.0.0::80": {Jail: 80, HostIP: "0.0.0.0"}, "[::1]:8080:80": {Jail: 80, Host: 8080, HostIP: "::1"},
	} {
		if got, err := parsePort(text); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "65536", "-1", "80:", "80-90", "53/udp", "http", "127.0.0.1:80"} {
		if got, err := parsePort(text); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}
