// Package batch serves the JSON Lines protocol of `gojail batch` from a pool.
package batch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/jail"
)

// These bound the steps that wait for an earlier one of their session. Past them, and
// whenever every place is taken, no more input is read: that keeps memory flat.
const (
	maxQueued     = 64
	maxQueuedLine = 1 << 20
)

// An Answer is one line of output.
type Answer struct {
	ID   json.RawMessage `json:"id"`
	Line int             `json:"line,omitempty"` // for an error, or where there is no id
	jail.Result
}

// A Server answers one stream of requests.
type Server struct {
	Pool *jail.Pool
	// Answered, if set, is called with each answer once it is written, one call at a time,
	// and with how many bytes of the input had been read for it.
	Answered func(answer *Answer, read int64)

	places, queue chan struct{}
	pending       sync.WaitGroup
	stop          context.CancelCauseFunc

	writing sync.Mutex
	output  io.Writer
	failure error

	ordering sync.Mutex
	lastStep map[string]chan struct{} // by session; closed when it is answered
}

// Serve returns once the input has ended, or ctx has, and every request that was read has
// its answer. The end of ctx cancels the jobs.
func (s *Server) Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	s.places, s.queue = make(chan struct{}, s.Pool.Jobs()), make(chan struct{}, maxQueued)
	s.lastStep, s.output = map[string]chan struct{}{}, output

	lines := newLineReader(&stoppableReader{ctx: ctx, source: input})
	l, err := lines.next()
	for ; err == nil; l, err = lines.next() {
		s.accept(ctx, l, lines.read)
	}
	s.pending.Wait()
	if s.failure == nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		return fmt.Errorf("cannot read the requests: %w", err)
	}
	return s.failure
}

func (s *Server) accept(ctx context.Context, l line, read int64) {
	r, err := parseRequest(l)
	number := l.number
	answer := func() {
		defer func() { <-s.places }()
		s.write(s.serve(ctx, r, number, err), read)
	}
	if r.job.Session == "" || err != nil {
		s.places <- struct{}{}
		s.pending.Go(answer)
		return
	}
	earlier, done := s.joinSession(r.job.Session)
	if earlier != nil && len(l.text) > maxQueuedLine {
		<-earlier
		earlier = nil
	}
	if earlier == nil {
		s.places <- struct{}{}
	} else {
		s.queue <- struct{}{}
	}
	s.pending.Go(func() {
		defer done()
		if earlier != nil {
			<-earlier
			s.places <- struct{}{}
			<-s.queue
		}
		answer()
	})
}

// joinSession puts a step in line behind the session's last, if that is still unanswered.
func (s *Server) joinSession(name string) (earlier <-chan struct{}, done func()) {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	own := make(chan struct{})
	earlier, s.lastStep[name] = s.lastStep[name], own
	return earlier, func() {
		s.ordering.Lock()
		defer s.ordering.Unlock()
		close(own)
		if s.lastStep[name] == own {
			delete(s.lastStep, name)
		}
	}
}

func (s *Server) serve(ctx context.Context, r request, number int, malformed error) *Answer {
	answer := &Answer{ID: r.id}
	switch {
	case malformed != nil:
		answer.Result = jail.ResultOf(malformed)
	case r.close:
		s.Pool.CloseSession(r.job.Session)
		answer.Result = jail.ResultOf(errors.New(""))
		answer.Status, answer.ExitCode = jail.StatusExited, 0
	default:
		var err error
		answer.Result, err = s.Pool.Run(ctx, r.job)
		if bad, ok := errors.AsType[*jail.SpecError](err); ok {
			malformed = bad
		}
	}
	if malformed != nil {
		answer.Message = fmt.Sprintf("line %d: %s", number, answer.Message)
	}
	if answer.Status == jail.StatusError || r.id == nil {
		answer.Line = number
	}
	return answer
}

func (s *Server) write(answer *Answer, read int64) {
	defer answer.Close()
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.failure != nil {
		return
	}
	if err := resultjson.Write(s.output, answer, &answer.Result); err != nil {
		s.failure = fmt.Errorf("cannot write the results: %w", err)
		s.stop(s.failure)
	} else if s.Answered != nil {
		s.Answered(answer, read)
	}
}
