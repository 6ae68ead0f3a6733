package keepwarm

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/pool"
	"github.com/gojail/gojail/internal/sandbox"
)

type server struct {
	identity []byte
	lender   *pool.Lender
	listener *net.UnixListener

	mutex     sync.Mutex
	users     int
	idle      time.Duration // as the latest run asked
	lastUsed  time.Time
	timer     *time.Timer // calls expire
	isRetired bool
}

// Serve is a helper's whole life. When it has been idle or stale, or ctx ends, it takes no
// more runs, waits for those that it has, and removes all that it has built.
func Serve(ctx context.Context) error {
	kind.Begin()
	var o order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return fmt.Errorf("%s is for --keep-warm to start: %w", HelperName, err)
	}
	lender, err := pool.NewLender(ctx, &o.Warm)
	if err != nil {
		return err
	}
	defer lender.Close()
	h := &server{identity: o.Identity, lender: lender, idle: o.Idle}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	// Until there are boxes to be had, runs are refused at once, and start cold.
	if h.listener, err = helper.Listen(2 * pool.MaxLoans); err != nil {
		return err
	}
	h.timer = time.AfterFunc(h.idle, h.expire)
	context.AfterFunc(ctx, h.retire)
	var runs sync.WaitGroup
	defer runs.Wait()
	for {
		conn, err := h.listener.AcceptUnix()
		if err != nil {
			h.retire()
			return nil //nolint:nilerr // that is how it is told to end
		}
		if helper.CheckPeer(conn) != nil {
			_ = conn.Close()
			continue
		}
		runs.Go(func() { h.answer(ctx, conn) })
	}
}

func (h *server) retire() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.isRetired = true
	_ = h.listener.Close()
}

// expire looks again, since a run may have come after the timer fired.
func (h *server) expire() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.users == 0 && time.Since(h.lastUsed) >= h.idle {
		h.isRetired = true
		_ = h.listener.Close()
	}
}

func (h *server) answer(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	var asked request
	if binary.Read(conn, binary.NativeEndian, &asked) != nil {
		return
	}
	identity, err := io.ReadAll(io.LimitReader(conn, asked.Length))
	if err != nil || !bytes.Equal(identity, h.identity) {
		_, _ = conn.Write([]byte{another})
		return
	}
	if !h.enter(asked.Idle) { // the run leaves a successor, which a loan would keep it from
		_, _ = conn.Write([]byte{retired})
		return
	}
	defer h.leave()
	err = h.lender.Lend(ctx, func(loan sandbox.Loan) error {
		_, _, err := conn.WriteMsgUnix(append([]byte{lent}, loan.Terms...), unix.UnixRights(loan.Descriptors...), nil)
		return err
	}, func() {
		_ = conn.SetDeadline(time.Time{})
		_, _ = conn.Read(make([]byte, 1))
	})
	if errors.Is(err, pool.ErrStale) {
		h.retire()
		_, _ = conn.Write([]byte{retired})
	}
}

func (h *server) enter(idle time.Duration) (isWelcome bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.isRetired {
		h.users, h.idle = h.users+1, idle
	}
	return !h.isRetired
}

func (h *server) leave() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.users, h.lastUsed = h.users-1, time.Now()
	h.timer.Reset(h.idle)
}
