package serve

import (
	"fmt"
	"sync/atomic"
)

// These bound the requests that have no answer yet.
const (
	MaxWaiting      = 4096
	maxWaitingBytes = 512 << 20
)

var errBusy = fmt.Errorf("%d requests, or %d MiB of them, are waiting already: try again later, or send fewer at a time",
	MaxWaiting, maxWaitingBytes>>20)

type queue struct{ requests, bytes atomic.Int64 }

// A ticket is one request's share of it.
type ticket struct {
	queue           *queue
	requests, bytes int64
}

func (t *ticket) add(requests, bytes int64) error {
	t.requests, t.bytes = t.requests+requests, t.bytes+bytes
	allRequests, allBytes := t.queue.requests.Add(requests), t.queue.bytes.Add(bytes)
	if requests > 0 && allRequests > MaxWaiting || bytes > 0 && allBytes > maxWaitingBytes {
		t.leave()
		return errBusy
	}
	return nil
}

func (t *ticket) leave() { _ = t.add(-t.requests, -t.bytes) }
