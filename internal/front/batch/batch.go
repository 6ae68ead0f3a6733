// Package batch serves the JSON Lines protocol of `gojail batch` from a pool.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/jail"
)

// A Server answers one stream of requests.
type Server struct {
	Pool *jail.Pool
	// Answered, if set, is called with each answer once it is written, one call at a time,
	// and with how many bytes of the input had been read for it.
	Answered func(answer *request.Answer, read int64)
	// Earlier, if set, has the requests to skip.
	Earlier *Earlier

	places  chan struct{}
	queue   chan *task // those that wait only for a place, in order
	backlog backlog
	tasks   tasks
	stop    context.CancelCauseFunc

	pending, background sync.WaitGroup
	lasting             context.Context // of the background steps

	writing sync.Mutex
	output  io.Writer
	failure error
}

// Serve returns once the input has ended, or ctx has, and every request that was read has its
// answer. The end of ctx cancels the jobs, and that of all others cancels those in the background.
func (s *Server) Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	lasting, endBackground := context.WithCancelCause(ctx)
	s.places, s.queue = make(chan struct{}, s.Pool.Jobs()), make(chan *task, maxWaiting)
	s.tasks.byID, s.tasks.lastStep = map[string][]*task{}, map[string]chan struct{}{}
	s.lasting, s.output = lasting, output
	s.pending.Go(s.dispatch)

	lines := newLineReader(&stoppableReader{ctx: ctx, source: input}, request.MaxSize)
	l, err := lines.next()
	for ; err == nil; l, err = lines.next() {
		s.accept(ctx, l, lines.read)
	}
	close(s.queue)
	s.pending.Wait()
	endBackground(errors.New("the batch has ended"))
	s.background.Wait()
	if s.failure == nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		return fmt.Errorf("cannot read the requests: %w", err)
	}
	return s.failure
}

func (s *Server) accept(ctx context.Context, l line, read int64) {
	t := &task{number: l.number, size: len(l.text), read: read, answered: make(chan struct{})}
	if t.Request, t.malformed = request.Parse(l.text); l.tooLong {
		t.malformed = request.ErrTooLong
	}
	if s.Earlier.skips(t.ID) {
		return
	}
	isCancel := t.malformed == nil && t.Cancel != nil
	if isCancel {
		s.cancelFor(t) // before it waits for room
	}
	s.backlog.add(t.size)
	if t.Job.Background {
		ctx = s.lasting
	}
	t.ctx, t.stop = context.WithCancelCause(ctx)
	s.tasks.add(t)
	if t.isQueued = !isCancel && len(t.waits) == 0 && t.takesAPlace(); t.isQueued {
		s.queue <- t
	} else {
		s.pending.Go(func() { s.await(t) })
	}
}

func (t *task) takesAPlace() bool {
	if t.malformed != nil {
		return t.Cancel == nil // which keeps its answer in order
	}
	return t.RunsAProgram() && !t.Job.Background
}

func (s *Server) cancelFor(t *task) {
	for _, target := range s.tasks.find(t.Cancel) {
		target.stop(fmt.Errorf("line %d asked for that", t.number))
		t.waits = append(t.waits, target.answered)
		if target.isQueued && target.claimed.CompareAndSwap(false, true) {
			s.pending.Go(func() { s.finish(target, false) })
		}
	}
	if t.waits == nil {
		t.malformed = fmt.Errorf("cancel: no request with the id %.100s is waiting or running; it may have ended", t.Cancel)
	}
}

// dispatch gives the queue its places.
func (s *Server) dispatch() {
	for t := range s.queue {
		if t.claimed.Load() {
			continue
		}
		if s.places <- struct{}{}; t.claimed.CompareAndSwap(false, true) {
			s.pending.Go(func() { s.finish(t, true) })
		} else {
			<-s.places
		}
	}
}

// await is for a task that comes after others, or needs no place.
func (s *Server) await(t *task) {
	for _, earlier := range t.waits {
		select {
		case <-earlier:
		case <-t.ctx.Done():
		}
	}
	hasPlace := false
	if t.takesAPlace() && t.ctx.Err() == nil {
		select {
		case s.places <- struct{}{}:
			hasPlace = true
		case <-t.ctx.Done():
		}
	}
	s.finish(t, hasPlace)
}

// finish runs a task and answers it. A place is held until then, so a stalled reader stops new jobs.
func (s *Server) finish(t *task, hasPlace bool) {
	if hasPlace {
		s.backlog.remove(t.size)
		defer func() { <-s.places }()
	} else {
		defer s.backlog.remove(t.size)
	}
	answer := s.start(t)
	conclude := func() {
		s.write(t, answer())
		t.stop(nil)
	}
	if t.Job.Background && t.malformed == nil {
		s.background.Go(conclude)
		s.awaitReader()
	} else {
		conclude()
	}
	s.passTurns(t)
}

// awaitReader is all that keeps background steps from piling up their results behind a stalled reader.
func (s *Server) awaitReader() {
	s.writing.Lock()
	defer s.writing.Unlock()
}

// passTurns keeps a session's order, although a canceled step is answered ahead of its turn.
func (s *Server) passTurns(t *task) {
	if t.turn == nil {
		return
	}
	for _, earlier := range t.waits {
		<-earlier
	}
	s.tasks.pass(t.Job.Fork, &t.lent)
	s.tasks.pass(t.Job.Session, &t.turn)
}

// start does what a later step has to wait for, unless that is all of it. answer does the rest.
func (s *Server) start(t *task) (answer func() *request.Answer) {
	var ending request.Ending
	if t.malformed != nil {
		ending = t.Refuse(t.malformed)
	} else {
		ending = t.Start(t.ctx, s.Pool, func(e request.Event) { s.writeEvent(t, &e) })
		s.tasks.pass(t.Job.Fork, &t.lent)
	}
	return func() *request.Answer { return t.answer(ending()) }
}

func (s *Server) writeEvent(t *task, e *request.Event) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if t.ID == nil {
		e.Line = t.number
	}
	if s.failure == nil && !t.isAnswered {
		s.fail(e.Encode(s.output))
	}
}

func (t *task) answer(result jail.Result, err error) *request.Answer {
	answer := &request.Answer{ID: t.ID, Result: result}
	if fault.Is[*jail.SpecError](err) {
		answer.Message = fmt.Sprintf("line %d: %s", t.number, answer.Message)
	}
	if answer.Status == jail.StatusError || t.ID == nil {
		answer.Line = t.number
	}
	return answer
}

func (s *Server) write(t *task, answer *request.Answer) {
	defer close(t.answered)
	defer answer.Close()
	s.writing.Lock()
	defer s.writing.Unlock()
	s.tasks.remove(t) // before its reader can use the id again
	if t.isAnswered = true; s.failure != nil {
		return
	}
	if s.fail(resultjson.Write(s.output, answer, &answer.Result)); s.failure == nil && s.Answered != nil {
		s.Answered(answer, t.read)
	}
}

// fail is for the error of a write, if there is one.
func (s *Server) fail(err error) {
	if err != nil {
		s.failure = fmt.Errorf("cannot write the results: %w", err)
		s.stop(s.failure)
	}
}
