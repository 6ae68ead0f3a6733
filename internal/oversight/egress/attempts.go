package egress

import "sync"

// Attempt is one request or tunnel that the jail asked for. Its text is printable ASCII.
type Attempt struct {
	Host    string // empty if the request was too malformed to name one
	Port    int
	Allowed bool
	Reason  string // why it was refused, with the flag that would allow it; or why it failed although allowed
}

// Allowed and refused attempts have a quota each, and repeats only a part of it, so that
// a flood of one kind cannot hide another.
const (
	maxAttempts = 1024
	maxRepeats  = 256
)

type attemptLog struct {
	mu       sync.Mutex
	attempts []Attempt
	seen     map[Attempt]bool
	kept     map[bool]int // by Allowed
	dropped  int
	refused  int
}

func (l *attemptLog) add(attempt Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !attempt.Allowed {
		l.refused++
	}
	if kept := l.kept[attempt.Allowed]; kept >= maxAttempts || kept >= maxRepeats && l.seen[attempt] {
		l.dropped++
		return
	}
	if l.attempts == nil {
		l.seen, l.kept = map[Attempt]bool{}, map[bool]int{}
	}
	l.attempts = append(l.attempts, attempt)
	l.seen[attempt] = true
	l.kept[attempt.Allowed]++
}

// Take returns the attempts since the last Take, and how many more there was no room for.
// One that is still connecting comes later, so the last Take belongs after Close.
func (p *Proxy) Take() (attempts []Attempt, dropped int) {
	l := &p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	attempts, dropped = l.attempts, l.dropped
	l.attempts, l.seen, l.kept, l.dropped = nil, nil, nil, 0
	return attempts, dropped
}

// Refused counts the refusals since Serve, taken and dropped ones included.
func (p *Proxy) Refused() int {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return p.log.refused
}
