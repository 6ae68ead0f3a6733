package mcp

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/gojail/gojail/internal/text/decode"
)

// A tail keeps the end of what has not been read of a stream. It never holds up the writer.
type tail struct {
	room    int
	mutex   sync.Mutex
	unread  []byte
	dropped int64
}

func (t *tail) Write(chunk []byte) (int, error) {
	const note = 64 // of the room is for the count of the rest
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.unread = append(t.unread, chunk...)
	if excess := len(t.unread) - (t.room - note); excess > 0 {
		t.dropped += int64(excess)
		t.unread = t.unread[:copy(t.unread, t.unread[excess:])]
	}
	return len(chunk), nil
}

// take leaves a character that is not whole for the next time, if there is one.
func (t *tail) take(isLast bool) (text string, isCut bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	taken := t.unread
	if !isLast {
		taken = decode.WithoutCutRune(taken)
	}
	text, isCut = string(taken), t.dropped > 0
	if isCut {
		text = fmt.Sprintf("[... %d bytes left out ...]\n%s", t.dropped, text)
	}
	t.unread, t.dropped = bytes.Clone(t.unread[len(taken):]), 0
	return text, isCut
}
