package pool

import (
	"sync"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
)

// lateness is how far the supervisor may be behind a step's deadline before the box pauses itself.
const lateness = 100 * time.Millisecond

// pauses has a box stop at the earliest of its steps' deadlines, should gojail itself be stopped.
// A pause, unlike a kill, costs nothing if the step turns out to have ended.
type pauses struct {
	box sandbox.Box

	mutex     sync.Mutex
	deadlines map[sandbox.Process]time.Time
	next      time.Time
}

// after lets a step run for d, or on and on if that is 0.
func (p *pauses) after(step sandbox.Process, d time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if delete(p.deadlines, step); d > 0 {
		p.deadlines[step] = time.Now().Add(d + lateness)
	}
	var next time.Time
	for _, deadline := range p.deadlines {
		if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
	}
	switch {
	case next.Equal(p.next):
		return
	case next.IsZero():
		p.box.PauseAfter(0)
	default:
		p.box.PauseAfter(max(time.Until(next), 1))
	}
	if hasPassed(p.next) {
		p.box.Resume()
	}
	p.next = next
}

func (p *pauses) isPaused() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return hasPassed(p.next)
}

func hasPassed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }
