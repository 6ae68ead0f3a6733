package sandbox

import "time"

const (
	// CheckInterval is how often a limit that the kernel does not keep is looked at. A program that
	// ends before the first check costs no watching at all.
	CheckInterval = 10 * time.Millisecond
	// DeadlineGrace is how late a box that keeps a deadline itself may be, as when the killed
	// processes are waiting for their CPU quota. Then the supervisor steps in.
	DeadlineGrace = 50 * time.Millisecond
	// Stalled is how long a box that was built ahead may be silent before it is taken for stopped.
	Stalled = 500 * time.Millisecond
)

// Watch enforces a process's limits on time until it ends; the timeout only once it is late by grace.
// ended waits for that end, for no longer than it is told.
func Watch(p Process, limits Limits, grace time.Duration, ended func(wait time.Duration) bool) Demand {
	begun, demand := time.Now(), Demand{due: firstLook}
	deadline := begun.Add(limits.Timeout + grace)
	for wait := CheckInterval; ; {
		wait = min(wait, max(demand.due-time.Since(begun), time.Millisecond))
		if limits.Timeout > 0 {
			wait = min(wait, max(time.Until(deadline), time.Millisecond))
		}
		if ended(wait) {
			return demand
		}
		// At its deadline a program is being killed, which says nothing of what it wanted.
		if now := time.Since(begun); limits.Timeout > 0 && now >= limits.Timeout {
			demand.due = now + time.Hour
		} else if now >= demand.due {
			demand.look(p.Threads(), now, limits.Timeout)
		}
		wait = time.Hour
		if limits.CPUTime > 0 {
			wait = CheckInterval
		}
		switch {
		case limits.CPUTime > 0 && p.Usage().CPU >= limits.CPUTime:
			p.Kill(CPULimit)
		case limits.Timeout > 0 && !time.Now().Before(deadline):
			p.Kill(Timeout)
			deadline = time.Now().Add(time.Hour)
		}
	}
}
