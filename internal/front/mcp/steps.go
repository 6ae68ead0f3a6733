package mcp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"

	"github.com/gojail/gojail/jail"
)

// A stepQueue runs each session's steps in turn, and passes on the news that a canceled step cost
// the session's state. A client discards a canceled call's result, so the next one has to tell the model.
type stepQueue struct {
	mutex     sync.Mutex
	sessions  map[string]*sessionQueue
	filesLast bool // beyond the interpreter
}

type sessionQueue struct {
	turn       chan struct{}
	closed     context.Context
	close      context.CancelFunc
	steps      int      // waiting or running
	unseenLoss []string // belongs to whoever has the turn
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
	if session.unseenLoss != nil {
		result.SessionLost, result.Warnings = true, slices.Concat(session.unseenLoss, result.Warnings)
	}
	switch {
	case ctx.Err() == nil:
		session.unseenLoss = nil
	case result.SessionLost && session.unseenLoss == nil:
		session.unseenLoss = append(slices.Clone(result.Warnings), q.lossNote())
	}
	return result
}

func (q *stepQueue) lossNote() string {
	gone := "Python's variables"
	if !q.filesLast {
		gone += " and the session's files"
	}
	return gone + " are gone: the interpreter ended in a call that was canceled"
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
	if session.steps == 0 && session.unseenLoss == nil && q.sessions[name] == session {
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
