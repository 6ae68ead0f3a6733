//go:build !lean

package policy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	healthTimeout = 2 * time.Second

	// The pause between restarts doubles, until one has lasted for twice the longest.
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
	awaitedPause = 2 * time.Second // during a longer one, decisions fail at once
)

// A restarter dials a private OPA, and replaces one that has died or hangs.
type restarter struct {
	start func(context.Context) (*server, error) // returns once the policy is loaded
	life  context.Context
	end   context.CancelFunc

	mutex    sync.Mutex
	server   *server
	checking chan struct{} // closed when the check under way ends; nil if there is none
	failure  error         // why the last check left no server

	// Only the check under way uses these.
	restarted time.Time
	pause     time.Duration
	lastError error
}

func newRestarter(ctx context.Context, start func(context.Context) (*server, error)) (*restarter, error) {
	first, err := start(ctx)
	if err != nil {
		return nil, err
	}
	r := &restarter{start: start, server: first}
	r.life, r.end = context.WithCancel(context.Background())
	return r, nil
}

func (r *restarter) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := r.dialChecked(ctx)
	if err == nil || ctx.Err() != nil {
		return conn, err
	}
	r.check()
	return r.dialChecked(ctx)
}

// dialChecked first waits for the check under way, if there is one.
func (r *restarter) dialChecked(ctx context.Context) (net.Conn, error) {
	r.mutex.Lock()
	checking := r.checking
	r.mutex.Unlock()
	if checking != nil {
		select {
		case <-checking:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	r.mutex.Lock()
	server, failure := r.server, r.failure
	r.mutex.Unlock()
	if failure != nil {
		return nil, failure
	}
	return server.Dial(ctx)
}

// check sees to the server in the background, so that a caller who gives up does not abort a restart.
func (r *restarter) check() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.checking != nil || r.life.Err() != nil {
		return
	}
	r.checking = make(chan struct{})
	go func(suspect *server) {
		working, err := r.replaceIfBroken(suspect)
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if err == nil {
			r.server = working
		}
		close(r.checking)
		r.checking, r.failure = nil, err
	}(r.server)
}

func (r *restarter) replaceIfBroken(suspect *server) (*server, error) {
	ctx, cancel := context.WithTimeout(r.life, healthTimeout)
	defer cancel()
	if suspect.health(ctx) == nil { // a slow policy is no reason to restart
		return suspect, nil
	}
	suspect.Close()
	wait := time.Until(r.restarted.Add(r.pause))
	if wait > awaitedPause {
		cause := r.lastError
		if cause == nil {
			cause = suspect.exitError()
		}
		return nil, fmt.Errorf("opa keeps failing, so try again in %v: %w", wait.Round(time.Second), cause)
	}
	select {
	case <-time.After(wait):
	case <-r.life.Done():
		return nil, suspect.exitError()
	}
	if time.Since(r.restarted) > 2*longestPause {
		r.pause = 0
	}
	next, err := r.start(r.life)
	r.restarted, r.pause, r.lastError = time.Now(), min(max(2*r.pause, firstPause), longestPause), err
	if err != nil {
		return nil, fmt.Errorf("opa ended, and could not be started again: %w", err)
	}
	return next, nil
}

func (r *restarter) Close() {
	r.mutex.Lock()
	r.end()
	checking := r.checking
	r.mutex.Unlock()
	if checking != nil {
		<-checking
	}
	r.server.Close()
}
