//go:build lean

package egress

import (
	"errors"
	"os"
)

var errLean = errors.New("this lean build of gojail has no egress proxy: build it without -tags lean")

// Proxy is never made by the lean build, which leaves out net/http for the sake of its start.
type Proxy struct{ log attemptLog }

// Serve closes the listener and fails.
func (*Rules) Serve(listener *os.File, _ Decider) (*Proxy, error) {
	listener.Close()
	return nil, errLean
}

// WatchClients does nothing.
func (*Proxy) WatchClients(*os.File) {}

// Close does nothing.
func (*Proxy) Close() {}

type authority struct{}

func newAuthority([]rule) (*authority, error) { return nil, errLean }

func (*authority) inPEM() string { return "" }

func isSharedDomain(string) bool { return false }
