package mcp

import (
	"context"
	"sync"
)

// An amount is a number of messages, and their size.
type amount struct{ count, bytes int }

// A tally counts the messages of one kind that the server holds.
type tally struct {
	mutex  sync.Mutex
	held   amount
	shrunk chan struct{} // closed at the next remove
}

func (t *tally) add(size int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.held = amount{t.held.count + 1, t.held.bytes + size}
}

func (t *tally) remove(size int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.held = amount{t.held.count - 1, t.held.bytes - size}
	if t.shrunk != nil {
		close(t.shrunk)
		t.shrunk = nil
	}
}

// room reports whether one more message keeps within limit, and when to ask again. Any message fits alone.
func (t *tally) room(size int, limit amount) (fits bool, retry <-chan struct{}) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.held.count == 0 || t.held.count < limit.count && t.held.bytes+size <= limit.bytes {
		return true, nil
	}
	if t.shrunk == nil {
		t.shrunk = make(chan struct{})
	}
	return false, t.shrunk
}

// awaitRoom returns once there is room, or ctx has ended.
func (t *tally) awaitRoom(ctx context.Context, size int, limit amount) {
	for ctx.Err() == nil {
		fits, retry := t.room(size, limit)
		if fits {
			return
		}
		select {
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (t *tally) awaitEmpty(ctx context.Context) { t.awaitRoom(ctx, 0, amount{}) }
