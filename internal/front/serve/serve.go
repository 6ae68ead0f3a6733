// Package serve puts a pool behind HTTP: in gojail's own form, SandboxFusion's and Codapi's.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/jail"
)

// A Server answers for one pool.
type Server struct {
	Access Access
	// Note gets each distinct warning, once.
	Note func(text string)

	pool      *jail.Pool
	limits    jail.Limits // the flags'
	languages snippet.Set
	queue     queue
	places    chan struct{} // for jobs and their replies, or slow readers could pile those up
	draining  context.Context

	mutex sync.Mutex
	noted []string
}

// New is for a pool that was made from spec.
func New(pool *jail.Pool, spec *jail.Spec) *Server {
	// The pool has checked both.
	limits, _, _ := plan.WithDefaults(spec.Preset, plan.Limits(spec.Limits), nil)
	languages, _ := options.LanguagesOf(spec)
	return &Server{
		Note: func(string) {}, pool: pool, limits: jail.Limits(limits), languages: languages,
		places: make(chan struct{}, 2*pool.Jobs()+16),
	}
}

// Serve takes no new request once drain has ended, and returns when it has answered the others. The end of ctx kills their jobs.
func (s *Server) Serve(ctx, drain context.Context, listener net.Listener) error {
	s.draining = drain
	server := &http.Server{
		Handler: s.handler(), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: patience, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // it would print what clients send
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections())) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("cannot accept a connection: %w", err), server.Close())
	case <-drain.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// maxConnections leaves descriptors for the jails. Further clients wait in the kernel's queue.
func maxConnections() int {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files)
	return int(min(files.Cur/2, 2*MaxWaiting))
}

// A dialect is one route's form of a job, and of a refusal.
type dialect struct {
	answer func(*exchange, []byte)
	refuse func(x *exchange, status int, cause error)
	busy   int // the status on which its clients try again
}

func (s *Server) handler() http.Handler {
	dialects := map[string]dialect{
		"/v1/jobs":  {s.answerJob, refuseJob, http.StatusServiceUnavailable},
		"/run_code": {s.answerFusion, refuseFusion, http.StatusGatewayTimeout},
		"/v1/exec":  {s.answerCodapi, refuseCodapi, http.StatusTooManyRequests},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(w, r)
		defer x.end()
		d, isKnown := dialects[r.URL.Path]
		if !isKnown {
			d.refuse = refuseJob
		}
		switch status, err := s.Access.admit(w, r); {
		case err != nil:
			d.refuse(x, status, err)
		case r.Method == http.MethodOptions:
			w.WriteHeader(http.StatusNoContent)
		case r.URL.Path == "/v1/ping":
			x.reply(http.StatusOK, "pong")
		case !isKnown:
			d.refuse(x, http.StatusNotFound, errors.New("there is no such route: POST to /v1/jobs, /run_code or /v1/exec"))
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			d.refuse(x, http.StatusMethodNotAllowed, errors.New("this route takes a POST, with a job in JSON"))
		default:
			s.take(x, d)
		}
	})
}

func (s *Server) take(x *exchange, d dialect) {
	ticket := ticket{queue: &s.queue}
	defer ticket.leave()
	body, status, err := x.readBody(&ticket)
	if errors.Is(err, errBusy) {
		status = d.busy
		x.Header().Set("Retry-After", "1")
	}
	if err != nil {
		d.refuse(x, status, err)
		return
	}
	d.answer(x, body)
}

// occupy waits for a place, which lasts until the reply has been sent.
func (s *Server) occupy(x *exchange) {
	select {
	case s.places <- struct{}{}:
		x.atEnd = func() { <-s.places }
	case <-x.ctx.Done(): // the pool starts nothing then, and says so
	}
}

// run is for a dialect that has no place for the files in /tmp/out.
func (s *Server) run(x *exchange, job jail.Job) (jail.Result, error) {
	s.occupy(x)
	result, err := s.pool.Run(x.ctx, job)
	result.Close()
	s.note(result.Warnings...)
	return result, err
}

func (s *Server) note(texts ...string) {
	const most = 16
	for _, text := range texts {
		s.mutex.Lock()
		isNew := len(s.noted) < most && !slices.Contains(s.noted, text)
		if isNew {
			s.noted = append(s.noted, text)
		}
		s.mutex.Unlock()
		if isNew {
			s.Note(text)
		}
	}
}
