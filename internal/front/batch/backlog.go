package batch

import "sync"

// These bound the requests that have been read and not begun. Past them no more input is read, which
// keeps memory flat. Up to them a cancel gets through.
const (
	maxWaiting      = 1024
	maxWaitingBytes = 64 << 20
)

type backlog struct {
	mutex        sync.Mutex
	room         sync.Cond
	lines, bytes int
}

// add waits until there is room.
func (b *backlog) add(size int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.room.L = &b.mutex
	for b.lines == maxWaiting || b.lines > 0 && b.bytes+size > maxWaitingBytes {
		b.room.Wait()
	}
	b.lines, b.bytes = b.lines+1, b.bytes+size
}

func (b *backlog) remove(size int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.lines, b.bytes = b.lines-1, b.bytes-size
	b.room.Signal()
}
