package pool

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
)

const (
	maxSessionName = 256
	maxExpired     = 1024 // names remembered, so that their next step can be told
)

// A sessionTable holds a pool's named sessions, and bounds their number and idle time.
type sessionTable struct {
	mutex   sync.Mutex
	byName  map[string]*namedSession
	expired []string
}

type namedSession struct {
	*Session
	users int
	idle  *time.Timer
}

func (p *Pool) runStep(ctx context.Context, job plan.Job, started run.Started) (run.Result, error) {
	session, source, err := p.useSessions(job.Session, job.Fork)
	if err != nil {
		return run.Refuse(err)
	}
	leave := sync.OnceFunc(func() { p.leaveSession(job.Session, session) })
	defer leave()
	var origin *Session
	leaveSource := func() {}
	if source != nil {
		origin, leaveSource = source.Session, sync.OnceFunc(func() { p.leaveSession(job.Fork, source) })
		defer leaveSource()
	}
	return session.run(ctx, job, origin, func(r *run.Run) {
		if leaveSource(); job.Background { // which does not keep a session from being idle
			leave()
		}
		started.Tell(r)
	})
}

// useSessions sees that a source is older than its fork, so that no two wait for each other.
func (p *Pool) useSessions(name, fork string) (session, source *namedSession, err error) {
	t := &p.sessions
	t.mutex.Lock()
	defer t.mutex.Unlock()
	switch {
	case fork == "":
	case t.byName[fork] == nil && slices.Contains(t.expired, fork):
		return nil, nil, fault.Invalid("the session %.100q cannot be forked: it %s", fork, p.idleNote())
	case t.byName[fork] == nil:
		return nil, nil, fault.Invalid("there is no session %.100q to fork: run a step in it first", fork)
	case t.byName[name] != nil:
		return nil, nil, errExists(name)
	}
	if session, err = p.useSession(name); err == nil && fork != "" {
		source, err = p.useSession(fork)
	}
	return session, source, err
}

func (p *Pool) idleNote() string {
	return "was unused for " + p.Options.SessionIdle.String() + " (see --session-idle)"
}

// useSession is called with the mutex held.
func (p *Pool) useSession(name string) (*namedSession, error) {
	t := &p.sessions
	session := t.byName[name]
	switch {
	case session != nil && session.idle != nil:
		session.idle.Stop()
		session.idle = nil
	case session != nil:
	case len(name) > maxSessionName:
		return nil, fault.Invalid("a session's name may have %d bytes at most", maxSessionName)
	case len(t.byName) >= p.Options.MaxSessions:
		return nil, fault.Invalid("there are %d sessions already: close one, or raise --max-sessions", len(t.byName))
	default:
		session = &namedSession{Session: newSession(p.judge, p.occupy)}
		if t.forgetExpired(name) {
			session.lost = p.idleNote()
			session.isUsed.Store(true)
		}
		if t.byName == nil {
			t.byName = map[string]*namedSession{}
		}
		t.byName[name] = session
	}
	session.users++
	return session, nil
}

func (t *sessionTable) forgetExpired(name string) bool {
	before := len(t.expired)
	t.expired = slices.DeleteFunc(t.expired, func(expired string) bool { return expired == name })
	return len(t.expired) < before
}

func (p *Pool) leaveSession(name string, session *namedSession) {
	t := &p.sessions
	t.mutex.Lock()
	defer t.mutex.Unlock()
	session.users--
	if session.users > 0 || t.byName[name] != session {
		return
	}
	if !session.isUsed.Load() { // every step was refused: it holds nothing
		delete(t.byName, name)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(p.Options.SessionIdle, func() {
		if !p.enter() {
			return
		}
		defer p.busy.Done()
		t.mutex.Lock()
		unused := t.byName[name] == session && session.idle == timer
		if unused {
			delete(t.byName, name)
			t.expired = append(t.expired[max(len(t.expired)+1-maxExpired, 0):], name)
		}
		t.mutex.Unlock()
		if unused {
			session.Close()
		}
	})
	session.idle = timer
}

// TouchSession starts a session's idle time anew.
func (p *Pool) TouchSession(name string) {
	t := &p.sessions
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if session := t.byName[name]; session != nil && session.idle != nil && p.life.Err() == nil {
		session.idle.Reset(p.Options.SessionIdle)
	}
}

// CloseSession ends the session that jobs have named so, and reports whether there was one.
func (p *Pool) CloseSession(name string) bool {
	if !p.enter() {
		return false
	}
	defer p.busy.Done()
	t := &p.sessions
	t.mutex.Lock()
	session := t.byName[name]
	delete(t.byName, name)
	t.forgetExpired(name)
	if session != nil && session.idle != nil {
		session.idle.Stop()
	}
	t.mutex.Unlock()
	if session != nil {
		session.Close()
	}
	return session != nil
}

// closeAll is called once nothing else uses the table.
func (t *sessionTable) closeAll() {
	for _, session := range t.byName {
		if session.idle != nil {
			session.idle.Stop()
		}
		session.Close()
	}
}
