package egress

import (
	"context"
	"strings"
	"sync"
)

// Attempt is one request or tunnel that the jail asked for. Its text is printable ASCII.
type Attempt struct {
	Host    string // empty if the request was too malformed to name one
	Port    int
	Allowed bool
	Reason  string // why it was refused, with the flag that would allow it; or what went wrong although allowed

	// These are for a host that the Rules inspect.
	Method, Path string
	Secret       string // the names of those that were sent, with commas between them
}

// Short cuts what a program can make long, for a record.
func (a Attempt) Short() Attempt {
	const maxMethod, maxPath = 32, 512
	a.Host, a.Method, a.Path = printable(a.Host, maxName), printable(a.Method, maxMethod), printable(a.Path, maxPath)
	return a
}

// printable makes untrusted text fit for a status line, a log or a terminal.
func printable(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}

// A Decider is asked about each attempt that the rules allow, before any look-up. It is called
// concurrently and must heed its context. An error refuses, and the program sees its text.
type Decider func(context.Context, Attempt) error

// Allowed and refused attempts have a quota each, and repeats only a part of it, so that
// a flood of one kind cannot hide another. So has the first use of a secret at a host.
const (
	maxAttempts = 1024
	maxRepeats  = 256
)

type attemptLog struct {
	mu       sync.Mutex
	attempts []Attempt
	seen     map[Attempt]bool
	kept     map[bool]int     // by Allowed
	uses     map[Attempt]bool // with only a Host, a Port and one Secret
	dropped  int
	refused  int
}

func (l *attemptLog) add(attempt Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !attempt.Allowed {
		l.refused++
	}
	if l.attempts == nil {
		l.seen, l.kept, l.uses = map[Attempt]bool{}, map[bool]int{}, map[Attempt]bool{}
	}
	kept := l.kept[attempt.Allowed]
	if !l.isFirstUse(attempt) && (kept >= maxAttempts || kept >= maxRepeats && l.seen[attempt]) {
		l.dropped++
		return
	}
	l.attempts = append(l.attempts, attempt)
	l.seen[attempt] = true
	l.kept[attempt.Allowed]++
}

func (l *attemptLog) isFirstUse(attempt Attempt) bool {
	before := len(l.uses)
	for name := range strings.SplitSeq(attempt.Secret, ",") {
		if name != "" && len(l.uses) < maxAttempts {
			l.uses[Attempt{Host: attempt.Host, Port: attempt.Port, Secret: name}] = true
		}
	}
	return len(l.uses) > before
}

// Take returns the attempts since the last Take, and how many more there was no room for.
// One that is still connecting comes later, so the last Take belongs after Close.
func (p *Proxy) Take() (attempts []Attempt, dropped int) {
	l := &p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	attempts, dropped = l.attempts, l.dropped
	l.attempts, l.seen, l.kept, l.uses, l.dropped = nil, nil, nil, nil, 0
	return attempts, dropped
}

// Refused counts the refusals since Serve, taken and dropped ones included.
func (p *Proxy) Refused() int {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return p.log.refused
}
