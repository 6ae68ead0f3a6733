package jail

import (
	"context"

	"github.com/gojail/gojail/internal/pool"
)

// A Session runs steps of Python code, one at a time, in one jailed interpreter that keeps
// its variables and files, as a notebook does.
//
// The timeout, CPU time and output limits apply to each step, the others to the whole
// session. A step that passes its time, or is canceled, is interrupted, and the state is
// kept. If the interpreter has to die, the Result has SessionLost set, and the next step
// starts a new one. A step's exit code and Value are the interpreter's word.
type Session struct{ session *pool.Session }

// NewSession returns a session whose steps run under spec, which must have no Command, Code
// or streams. The interpreter starts with the first step. The caller must Close the session.
func NewSession(ctx context.Context, spec Spec) (*Session, error) {
	s, err := pool.NewSession(ctx, spec.internal())
	if err != nil {
		return nil, publicError(err)
	}
	return &Session{s}, nil
}

// Run runs a job's Code as the next step, and returns what the package's Run would. The
// Result has the files in /tmp/out that are new or changed, with a PNG for each open
// matplotlib figure. The job's Env and Files stay for later steps.
func (s *Session) Run(ctx context.Context, job Job) (Result, error) {
	return public(s.session.Run(ctx, job.internal()))
}

// Close cancels a running step and ends the interpreter.
func (s *Session) Close() { s.session.Close() }
