package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/front/fullbuild"
	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/plan/defaults"
	"github.com/gojail/gojail/jail"
)

type server struct {
	session *jail.Session
	spec    jail.Spec
	end     context.CancelFunc
	steps   sync.WaitGroup

	mutex    sync.Mutex
	life     context.Context
	users    int
	idle     time.Duration
	lastUsed time.Time
	timer    *time.Timer // calls expire
	closers  []*call     // wait for this process to end
}

// Serve is a helper's whole life, which ends with --close, its idle time or ctx.
func Serve(ctx context.Context) error {
	if err := fullbuild.Require(); err != nil { // a later step may want a patch
		return err
	}
	kind.Begin()
	conn, err := unixConn(os.Stdin)
	if err != nil {
		return fmt.Errorf("%s is for --session to start: %w", HelperName, err)
	}
	listener, err := helper.Listen(backlog)
	if err != nil {
		return err
	}
	first, err := receive(conn)
	if err != nil {
		return err
	}
	s := &server{idle: cmp.Or(first.Idle, defaults.SessionIdle), users: 1}
	s.life, s.end = context.WithCancel(ctx)
	process, err := s.open(first)
	if err != nil { // and so there is no session
		_ = listener.Close()
		first.answer(jail.ResultOf(err))
		return nil
	}
	s.timer = time.AfterFunc(s.idle, s.expire)
	s.steps.Go(func() {
		defer s.leave()
		first.finish(process)
	})
	go s.accept(listener)
	<-s.life.Done()
	s.session.Close()
	_ = listener.Close() // only now, since a successor may want the same ports
	s.awaitAnswers()
	return nil
}

// open returns once the first step runs.
func (s *server) open(first *call) (process *jail.Process, err error) {
	defer context.AfterFunc(s.life, func() { first.cancel(jail.ErrClosed) })()
	s.spec = first.Spec
	s.spec.Diff, s.spec.Language, s.spec.LeaveFiles = false, "", true
	s.spec.Env = convert[string](first.Env)
	if s.session, err = jail.NewSession(first.ctx, s.spec); err != nil {
		return nil, err
	}
	first.Env = nil
	if process, err = first.start(s.session); err != nil {
		s.session.Close()
		return nil, err
	}
	if err := idOf(first.Name).mark(); err != nil {
		first.warnings = []string{fmt.Sprintf("if this session is lost, its next step cannot be told, and starts a new one: %v", err)}
	}
	return process, nil
}

func (s *server) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as a lack of descriptors, which passes
			time.Sleep(100 * time.Millisecond)
		case helper.CheckPeer(conn) != nil || !s.enter(conn):
			_ = conn.Close()
		}
	}
}

// enter answers a caller, unless the helper is ending.
func (s *server) enter(conn *net.UnixConn) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.users++
	s.steps.Go(func() {
		defer s.leave()
		if c, err := receive(conn); err == nil {
			s.serve(c)
		}
	})
	return true
}

func (s *server) serve(c *call) {
	if c.Close {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		_ = idOf(c.Name).unmark()
		s.closers = append(s.closers, c)
		s.end()
		return
	}
	if !path.IsAbs(c.Spec.Dir) && s.spec.Dir != "" {
		c.Spec.Dir = path.Join(s.spec.Dir, c.Spec.Dir)
	}
	var process *jail.Process
	err := errors.Join(refuseOtherFlags(&s.spec, &c.Spec), s.shortenIdle(c.Idle))
	if err == nil {
		process, err = c.start(s.session)
	}
	if err != nil {
		c.answer(jail.ResultOf(err))
		return
	}
	c.finish(process)
}

func (s *server) shortenIdle(idle time.Duration) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if idle > s.idle {
		return errFixed("--session-idle")
	}
	s.idle = cmp.Or(idle, s.idle)
	return nil
}

func (s *server) leave() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.users, s.lastUsed = s.users-1, time.Now()
	s.timer.Reset(s.idle)
}

// expire looks again, since a step may have come after the timer fired.
func (s *server) expire() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.users == 0 && time.Since(s.lastUsed) >= s.idle {
		s.end()
	}
}

// awaitAnswers lets the canceled steps say so, unless their callers have stalled.
func (s *server) awaitAnswers() {
	answered := make(chan struct{})
	go func() {
		s.mutex.Lock()
		s.mutex.Unlock() //nolint:staticcheck // after which no step enters
		s.steps.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(time.Second):
	}
}
