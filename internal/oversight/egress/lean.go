//go:build lean

package egress

import (
	"context"
	"errors"
	"os"
)

// Proxy is never made by the lean build, which leaves out net/http for the sake of its start.
type Proxy struct{ log attemptLog }

// Serve closes the listener and fails.
func (*Rules) Serve(listener *os.File, _ func(context.Context, string, int) error) (*Proxy, error) {
	listener.Close()
	return nil, errors.New("this lean build of gojail has no egress proxy: build it without -tags lean")
}

// WatchClients does nothing.
func (*Proxy) WatchClients(*os.File) {}

// Close does nothing.
func (*Proxy) Close() {}
