package mcp

import (
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/gojail/gojail/jail"
)

// A stepQueue runs each session's steps in turn, and passes on the news that a canceled step cost
// the session's state. A client discards a canceled call's result, so the next one has to tell the model.
type stepQueue struct {
	mutex    sync.Mutex
	sessions map[string]*sessionQueue
}

type sessionQueue struct {
	turn       chan struct{}
	closed     context.Context
	close      context.CancelFunc
	steps      int  // waiting or running
	unseenLoss bool // belongs to whoever has the turn
}

func (q *stepQueue) run(ctx context.Context, name string, step func(context.Context) outcome) outcome {
	session := q.join(name)
	defer q.leave(name, session)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session.closed, cancel)()
	select {
	case session.turn <- struct{}{}:
		defer func() { <-session.turn }()
	case <-ctx.Done():
		return notStarted()
	}
	if session.closed.Err() != nil { // the turn can come before AfterFunc has run
		return notStarted()
	}
	result := step(ctx)
	if session.unseenLoss {
		result.SessionLost = true
		result.Warnings = append(result.Warnings,
			"the session's earlier variables and files are gone: its interpreter ended in a call that was canceled")
	}
	session.unseenLoss = result.SessionLost && ctx.Err() != nil
	return result
}

func notStarted() outcome {
	result := jail.ResultOf(errors.New("the call was canceled, or its session closed, before it started"))
	result.Status, result.ExitCode = jail.StatusCanceled, 128+int(syscall.SIGKILL) // as the pool has it
	return outcomeOf(result)
}

func (q *stepQueue) join(name string) *sessionQueue {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	session := q.sessions[name]
	if session == nil {
		session = &sessionQueue{turn: make(chan struct{}, 1)}
		session.closed, session.close = context.WithCancel(context.Background())
		q.sessions[name] = session
	}
	session.steps++
	return session
}

func (q *stepQueue) leave(name string, session *sessionQueue) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	session.steps--
	if session.steps == 0 && !session.unseenLoss && q.sessions[name] == session {
		delete(q.sessions, name)
	}
}

// cancel ends a session's steps, and reports whether it had any.
func (q *stepQueue) cancel(name string) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	session := q.sessions[name]
	if session == nil {
		return false
	}
	session.close()
	delete(q.sessions, name)
	return session.steps > 0
}
