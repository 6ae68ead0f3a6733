package request

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/jail"
)

// An Answer is a request's result.
type Answer struct {
	ID   json.RawMessage `json:"id"`
	Line int             `json:"line,omitempty"` // in a batch: for an error, or where there is no id
	jail.Result
}

// An Event is a line that comes before a streamed job's answer.
type Event struct {
	ID     json.RawMessage `json:"id"`
	Line   int             `json:"line,omitempty"` // in a batch, where there is no id
	Event  string          `json:"event"`
	Data   string          `json:"data"`
	Base64 []byte          `json:"data_base64,omitempty"` // if Data is not UTF-8
	Ports  map[int]int     `json:"ports,omitempty"`
}

// Encode writes it as a line.
func (e *Event) Encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(e)
}

// An Ending waits for what a request comes to.
type Ending func() (jail.Result, error)

func ended(result jail.Result, err error) Ending {
	return func() (jail.Result, error) { return result, err }
}

// Refuse is the Ending of a request that is malformed.
func (r *Request) Refuse(err error) Ending {
	result := jail.ResultOf(err)
	if r.isJudged {
		result.Verdict, result.Passed = jail.VerdictInconclusive, new(0)
	}
	return ended(result, &jail.SpecError{Err: err})
}

// Start does what a session's later step has to wait for, unless that is all of it. Finding the
// request that one cancels is left to the caller. emit may be called until some time after the Ending.
func (r *Request) Start(ctx context.Context, pool *jail.Pool, emit func(Event)) Ending {
	job := r.Job
	switch {
	case r.Close && ctx.Err() != nil:
		return ended(jail.ResultOf(fault.Canceled(ctx)), nil)
	case r.Close:
		pool.CloseSession(job.Session)
		fallthrough
	case r.Cancel != nil:
		result := jail.ResultOf(errors.New(""))
		result.Status, result.ExitCode = jail.StatusExited, 0
		return ended(result, nil)
	case !r.Stream && !r.Announce && !job.Background && job.Fork == "":
		return ended(pool.Run(ctx, job))
	}
	streams := [...]stream{{event: Event{ID: r.ID, Event: "stdout"}, emit: emit}, {event: Event{ID: r.ID, Event: "stderr"}, emit: emit}}
	if r.Stream {
		job.Stdout, job.Stderr = &streams[0], &streams[1]
	}
	process, err := pool.Start(ctx, job)
	if err != nil {
		return ended(jail.ResultOf(err), err)
	}
	if r.Announce {
		emit(Event{ID: r.ID, Event: "started", Ports: process.Ports()})
	}
	return func() (jail.Result, error) {
		defer streams[1].flush()
		defer streams[0].flush()
		return process.Wait()
	}
}

// A stream makes events of stdout or stderr. It waits for the reader, and so holds one chunk at most.
type stream struct {
	event Event
	emit  func(Event)
	mutex sync.Mutex
	held  []byte // the start of a character
}

func (s *stream) Write(chunk []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	data := slices.Concat(s.held, chunk)
	whole := decode.WithoutCutRune(data)
	s.held = slices.Clone(data[len(whole):])
	s.send(whole)
	return len(chunk), nil
}

func (s *stream) flush() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.send(s.held)
}

func (s *stream) send(data []byte) {
	e := s.event
	if e.Data = string(data); !utf8.Valid(data) {
		e.Base64 = data
	}
	if len(data) > 0 {
		s.emit(e)
	}
}
