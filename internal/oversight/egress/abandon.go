//go:build !lean

package egress

import (
	"context"
	"errors"
	"os"
	"time"
)

var errAbandoned = errors.New("the program closed the connection")

// endIfAbandoned ends the session once it is silent and its client is gone. Nothing else would
// notice: while the proxy waits for a policy, a resolver or a server, it does not read.
func (s *session) endIfAbandoned(end context.CancelCauseFunc) {
	ticker := time.NewTicker(s.limits.patrol)
	defer ticker.Stop()
	for {
		since := time.Now()
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		busy := s.busy.Swap(false)
		if !busy && s.orphans.ClientIsGone(s.socket, since) {
			end(errAbandoned)
		}
	}
}

// WatchClients lets the proxy see which clients have closed their sockets. procNet is the
// /proc/PID/net directory of a process in the listener's network namespace. The caller closes it.
func (p *Proxy) WatchClients(procNet *os.File) { p.orphans.Watch(procNet) }
