package serve

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/jail"
)

func refuseJob(x *exchange, status int, cause error) {
	x.reply(status, request.Answer{Result: jail.ResultOf(cause)})
}

// answerJob takes a batch's request. Its events, if it asks for any, are the lines before its result.
func (s *Server) answerJob(x *exchange, body []byte) {
	r, err := request.Parse(body)
	if err == nil && r.Cancel != nil {
		err = errors.New("cancel is for a batch: here, close the job's connection")
	}
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	if r.Job.Background { // which may never end
		defer context.AfterFunc(s.draining, cancel)()
	} else if err == nil && r.Job.Session == "" { // a step may wait for its turn, and must not hold up others
		s.occupy(x)
	}
	var writing sync.Mutex
	isAnswered := false
	var ending request.Ending
	if err != nil {
		ending = r.Refuse(err)
	} else {
		ending = r.Start(ctx, s.pool, func(e request.Event) {
			writing.Lock()
			defer writing.Unlock()
			if !isAnswered && !x.sendEvent(&e) {
				cancel()
			}
		})
	}
	result, err := ending()
	defer result.Close()
	s.note(result.Warnings...)
	writing.Lock()
	defer writing.Unlock()
	isAnswered = true
	status := http.StatusOK
	if fault.Is[*jail.SpecError](err) && result.Verdict != jail.VerdictCompileError { // a reply without code is no bad request
		status = http.StatusBadRequest
	}
	x.begin(status, "application/json")
	answer := &request.Answer{ID: r.ID, Result: result}
	_ = resultjson.Write(x, answer, &answer.Result) // only a client that has gone can fail it
}

func (x *exchange) sendEvent(e *request.Event) (isSent bool) {
	x.begin(http.StatusOK, "application/x-ndjson")
	return e.Encode(x) == nil && x.control.Flush() == nil
}
