//go:build !lean

package microvm

import (
	"errors"
	"sync"
	"time"
)

// A pace is how long a guest may take.
type pace struct {
	boot     time.Duration
	grace    time.Duration // to end a program that has been killed, or is past its deadline
	patience time.Duration // to answer, besides what it earns by answering
	perReply time.Duration
	perMiB   time.Duration
	warning  string
}

func paceOf(isEmulated bool) pace {
	if isEmulated {
		return pace{15 * time.Second, 2 * time.Second, 15 * time.Second, 8 * time.Millisecond, 500 * time.Millisecond,
			"--accel tcg emulates the guest, which is slow, and QEMU does not count emulation as a security boundary"}
	}
	return pace{5 * time.Second, time.Second, 5 * time.Second, 2 * time.Millisecond, 125 * time.Millisecond, ""}
}

// A guest's time is counted in ticks, so that it is not blamed for any in which the supervisor was stopped.
const tick = 100 * time.Millisecond

var (
	errSilent  = errors.New("the guest has stopped answering")
	errOverdue = errors.New("the guest has not kept a deadline")
)

// A watch ends a guest that keeps the supervisor waiting, or runs on past a deadline.
type watch struct {
	pace

	mutex    sync.Mutex
	awaited  int           // answers
	credit   time.Duration // spent while there are any; it comes back at half the speed
	deadline time.Time     // or zero
	overdue  time.Duration
}

// await is for as long as the supervisor needs something from the guest.
func (w *watch) await() (done func()) {
	w.change(func() { w.awaited++ })
	return func() {
		w.change(func() {
			if w.awaited--; w.awaited == 0 {
				w.credit = min(w.credit, w.patience)
			}
		})
	}
}

func (w *watch) earn(d time.Duration) { w.change(func() { w.credit += d }) }

func (w *watch) setDeadline(t time.Time) { w.change(func() { w.deadline, w.overdue = t, 0 }) }

func (w *watch) change(change func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change()
}

// count takes one tick. The guest is needed if it would have to run now.
func (w *watch) count() (isNeeded bool, _ error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.awaited > 0 {
		w.credit -= tick
	} else {
		w.credit = min(w.credit+tick/2, w.patience)
	}
	if !w.deadline.IsZero() && time.Now().After(w.deadline) {
		w.overdue += tick
	}
	switch {
	case w.overdue > w.grace:
		return false, errOverdue
	case w.credit < 0:
		return false, errSilent
	}
	return w.awaited > 0 || w.overdue > 0, nil
}

// supervise lasts as long as the channel, and QEMU no longer than that.
func (b *box) supervise() {
	defer close(b.lost)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-b.channel.Done():
			b.noteLoss()
			return
		case <-ticker.C:
		}
		if isNeeded, err := b.watch.count(); err != nil {
			b.channel.Fail(err)
		} else if isNeeded { // the outer box pauses at a deadline, in case the supervisor is not there to keep it
			b.monitor.Resume()
		}
	}
}
