package batch

import (
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/text/decode"
)

// An event is a line that comes before a streamed job's answer.
type event struct {
	ID     json.RawMessage `json:"id"`
	Line   int             `json:"line,omitempty"` // where there is no id
	Event  string          `json:"event"`
	Data   string          `json:"data"`
	Base64 []byte          `json:"data_base64,omitempty"` // if Data is not UTF-8
	Ports  map[int]int     `json:"ports,omitempty"`
}

// A stream makes events of stdout or stderr. It waits for the reader, and so holds one chunk at most.
type stream struct {
	server *Server
	task   *task
	name   string
	held   []byte // the start of a character; guarded by the Server's writing
}

func (s *stream) Write(chunk []byte) (int, error) {
	s.server.writing.Lock()
	defer s.server.writing.Unlock()
	data := slices.Concat(s.held, chunk)
	whole := decode.WithoutCutRune(data)
	s.held = slices.Clone(data[len(whole):])
	s.send(whole)
	return len(chunk), nil
}

func (s *stream) flush() {
	s.server.writing.Lock()
	defer s.server.writing.Unlock()
	s.send(s.held)
}

func (s *stream) send(data []byte) {
	e := event{Event: s.name, Data: string(data)}
	if !utf8.Valid(data) {
		e.Base64 = data
	}
	if len(data) > 0 {
		s.server.writeEvent(s.task, e)
	}
}

// writeEvent is called with writing held.
func (s *Server) writeEvent(t *task, e event) {
	if e.ID = t.id; t.id == nil {
		e.Line = t.number
	}
	if s.failure == nil && !t.isAnswered {
		encoder := json.NewEncoder(s.output)
		encoder.SetEscapeHTML(false)
		s.fail(encoder.Encode(e))
	}
}
