package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gojail/gojail/internal/front/request"
)

// A task is a request between its line and its answer.
type task struct {
	request.Request
	malformed    error
	number, size int
	read         int64 // bytes of the input, up to its end

	ctx      context.Context
	stop     context.CancelCauseFunc
	waits    []<-chan struct{} // for earlier steps; or for the answers to what it cancels
	turn     chan struct{}     // closed when its session's next step may go ahead
	lent     chan struct{}     // the same for the session that it forks
	claimed  atomic.Bool       // by the queue or by a cancel, whichever comes first
	isQueued bool

	answered   chan struct{}
	isAnswered bool // guarded by the Server's writing
}

// tasks are those that have no answer yet.
type tasks struct {
	mutex    sync.Mutex
	byID     map[string][]*task
	lastStep map[string]chan struct{} // by session
}

// key is the same for two spellings of an id.
func key(id json.RawMessage) string {
	if !bytes.ContainsAny(id, `\{[`) {
		return string(id)
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(id))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it has been checked
	if text, isString := value.(string); isString {
		return `"` + text + `"`
	}
	canonical, _ := json.Marshal(value)
	return string(canonical)
}

// add puts a step in line behind its session's last, and that of the session which it forks.
func (ts *tasks) add(t *task) {
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	if t.malformed != nil || t.Cancel != nil {
		return
	}
	if t.ID != nil {
		ts.byID[key(t.ID)] = append(ts.byID[key(t.ID)], t)
	}
	join := func(session string) chan struct{} {
		if earlier := ts.lastStep[session]; earlier != nil {
			t.waits = append(t.waits, earlier)
		}
		ts.lastStep[session] = make(chan struct{})
		return ts.lastStep[session]
	}
	if t.Job.Session != "" {
		t.turn = join(t.Job.Session)
	}
	if t.Job.Fork != "" && t.Job.Fork != t.Job.Session {
		t.lent = join(t.Job.Fork)
	}
}

// pass lets a session's next step go ahead, if that has not been done.
func (ts *tasks) pass(session string, turn *chan struct{}) {
	if *turn == nil {
		return
	}
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	if ts.lastStep[session] == *turn {
		delete(ts.lastStep, session)
	}
	close(*turn)
	*turn = nil
}

func (ts *tasks) remove(t *task) {
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	id := key(t.ID)
	if ts.byID[id] = slices.DeleteFunc(ts.byID[id], func(other *task) bool { return other == t }); len(ts.byID[id]) == 0 {
		delete(ts.byID, id)
	}
}

func (ts *tasks) find(id json.RawMessage) []*task {
	ts.mutex.Lock()
	defer ts.mutex.Unlock()
	return slices.Clone(ts.byID[key(id)])
}
