package sandbox

import (
	"math/rand/v2"
	"time"
)

// A Thread is the scheduler's account of one.
type Thread struct {
	ID     string
	Wanted time.Duration // on a processor or waiting for one, but for a wait that has not ended

	// The rest is known only of one that has or wants a processor now.
	IsRunnable bool
	Sleeps     int64 // how often it has gone to sleep
	GivesWay   bool  // it has lowered its priority, or keeps to some of the processors
}

// A Demand is a lower bound on how long a process has wanted a processor: the longest chain of its threads' own times
// that cannot have overlapped. Their sum would count what they wait for each other, which a program can inflate at will.
type Demand struct {
	wanted      time.Duration
	looked, due time.Duration // since the start
	chains      map[string]chain
	givesWay    bool
}

// A chain ends in a thread, as it was at the last look.
type chain struct {
	Thread
	length time.Duration
	before time.Duration // the length, less the thread's own count
}

// firstLook spares short runs.
const firstLook = 30 * time.Millisecond

func (d *Demand) look(threads []Thread, now, timeout time.Duration) {
	earlier, known, passed := d.chains, d.wanted, now-d.looked
	d.chains = make(map[string]chain, len(threads))
	for _, t := range threads {
		c, isKnown := earlier[t.ID]
		switch {
		case earlier == nil: // its count may be older than the run
			c.before = -t.Wanted
		case !isKnown:
			c.before = known + min(passed-t.Wanted, 0)
		case c.IsRunnable && t.IsRunnable && c.Sleeps == t.Sleeps: // which also shows what a hypervisor has taken
			c.length += passed
		}
		c.Thread, c.length = t, min(max(c.length, c.before+t.Wanted), now)
		d.chains[t.ID], d.wanted, d.givesWay = c, max(d.wanted, c.length), d.givesWay || t.GivesWay
	}
	for id, c := range d.chains {
		if !c.IsRunnable { // so all that it counts from here on comes after the longest
			d.chains[id] = chain{c.Thread, d.wanted, d.wanted - c.Wanted}
		}
	}
	mean := now / 16
	if timeout > 0 {
		mean = min(mean, timeout/50)
	}
	const perThread = 250 * time.Microsecond // about ten times what a look at one takes
	mean = max(mean, CheckInterval, time.Duration(len(threads))*perThread)
	d.looked, d.due = now, now+mean/2+rand.N(mean) // with which no program can keep in step
}

// Unmet is the part of it in which the process got less than one processor, or than its quota if that is lower.
func (d *Demand) Unmet(outcome *Outcome, limits Limits) time.Duration {
	share := 1.0
	if d.givesWay {
		return 0
	} else if outcome.EnforcedBy.CPU != "none" {
		share = min(limits.CPUs, 1)
	}
	return max(d.wanted-time.Duration(float64(outcome.CPU)/share), 0)
}
