package keepwarm

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/script"
)

// patience is how long either side waits for the other's word.
const patience = time.Second

// maxNamesakes is how many helpers may differ only in their environment.
const maxNamesakes = 4

// For returns a context whose runs ask a helper for their box, or leave one that ends after idle.
func For(ctx context.Context, idle time.Duration) context.Context {
	return run.WithWarmer(ctx, func(planner *plan.Planner, planned *plan.Plan, cold run.BoxSource) run.BoxSource {
		warm, isPossible := planner.KeepWarm(planned)
		if !isPossible {
			return cold
		}
		return func(ctx context.Context) (sandbox.Box, error) {
			identity, prefix := identify(&warm)
			o := order{Warm: warm, Identity: identity, Idle: idle}
			conn, loan, vacant := o.find(prefix)
			if conn != nil {
				if box, err := planner.Isolation.Borrow(planned.Box, loan); err == nil {
					return borrowed{box, conn}, nil
				}
				_ = conn.Close()
			}
			// First, since it may move this process to where its cgroups can be made, and the helper with it.
			box, err := cold(ctx)
			if err == nil && vacant != "" {
				_ = o.startHelper(vacant) // the next run tries again
			}
			return box, err
		}
	})
}

// A borrowed box goes back when its connection ends.
type borrowed struct {
	sandbox.Box
	conn *net.UnixConn
}

func (b borrowed) Close() {
	b.Box.Close()
	_ = b.conn.Close()
}

// find returns a loan, or else a name at which a helper would be welcome, or neither.
func (o *order) find(prefix string) (_ *net.UnixConn, _ sandbox.Loan, vacant string) {
	for i := range maxNamesakes {
		name := prefix + strconv.Itoa(i)
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
		if errors.Is(err, unix.ECONNREFUSED) {
			return nil, sandbox.Loan{}, name
		} else if err != nil {
			break
		}
		answer, loan := o.ask(conn)
		if answer == lent {
			return conn, loan, ""
		}
		_ = conn.Close()
		if answer == retired {
			return nil, sandbox.Loan{}, name
		} else if answer != another {
			break
		}
	}
	return nil, sandbox.Loan{}, ""
}

func (o *order) ask(conn *net.UnixConn) (answer byte, _ sandbox.Loan) {
	if helper.CheckPeer(conn) != nil {
		return another, sandbox.Loan{}
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := conn.Write(append(script.Bytes(request{o.Idle, int64(len(o.Identity))}), o.Identity...)); err != nil {
		return refused, sandbox.Loan{}
	}
	text := make([]byte, 4096)
	n, descriptors, err := helper.Receive(conn, text)
	if err != nil || n == 0 {
		return refused, sandbox.Loan{}
	}
	return text[0], sandbox.Loan{Terms: string(text[1:n]), Descriptors: descriptors}
}
