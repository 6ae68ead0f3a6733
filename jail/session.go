package jail

import (
	"context"

	"github.com/gojail/gojail/internal/pool"
	"github.com/gojail/gojail/internal/run"
)

// A Session is one jail that lasts. It runs commands and code as steps, one at a time, and its
// files outlive them all. What a step leaves running runs on.
//
// The Spec's memory, pids and CPU bandwidth bound the whole session, and its other limits each step.
// A step's timeout, cancellation or lack of memory ends that step's processes and no others.
//
// Python steps share one interpreter, which keeps its variables as a notebook does. Such a step is
// interrupted first. If the interpreter has to die, the Result has SessionLost set, and the next one
// starts another. Its exit code and Value are the interpreter's word.
//
// Under gVisor a session takes only Python steps, and its files end with the interpreter.
type Session struct{ session *pool.Session }

// NewSession returns a session whose steps run under spec, which must have no Command, Code
// or streams. The jail is built for the first step. The caller must Close the session.
func NewSession(ctx context.Context, spec Spec) (*Session, error) {
	s, err := pool.NewSession(ctx, spec.internal())
	if err != nil {
		return nil, publicError(err)
	}
	return &Session{s}, nil
}

// Run runs a job as the next step, and returns what the package's Run would. The Result has the
// files in /tmp/out that are new or changed, with a PNG for each open matplotlib figure. The job's
// Env and Files stay for later steps; its Dir does not.
func (s *Session) Run(ctx context.Context, job Job) (Result, error) {
	return public(s.session.Run(ctx, job.internal(), nil))
}

// Start is Run, but returns once the program runs. Later steps wait for its end, unless the job is
// in the Background. Canceling ctx ends it. ResultOf has the Result that goes with Start's error.
func (s *Session) Start(ctx context.Context, job Job) (*Process, error) {
	return startJob(func(started run.Started) (run.Result, error) { return s.session.Run(ctx, job.internal(), started) })
}

// ReadFile returns a regular file of up to 64 MiB, from a tmpfs or a volume. A relative name is
// taken from the Spec's Dir. Like the next three, it is a step, which the policy and the audit log see.
func (s *Session) ReadFile(ctx context.Context, name string) ([]byte, error) {
	result, err := s.Run(ctx, Job{Fetch: []string{name}})
	if err != nil {
		return nil, err
	}
	return result.Files[0].Content, nil
}

// WriteFile writes a file in a writable mount, and the directories on its way. One that is replaced keeps its mode.
func (s *Session) WriteFile(ctx context.Context, name string, content []byte) error {
	_, err := s.Run(ctx, Job{Files: map[string][]byte{name: content}, Dir: "."})
	return err
}

// Diff returns Result.Patches for all that the session has changed.
func (s *Session) Diff(ctx context.Context) (map[string]string, error) {
	result, err := s.Run(ctx, Job{Diff: true})
	return result.Patches, err
}

// Fork returns a new session with a copy of this one's files and Env, and none of its processes or
// variables. A ReadWrite volume is shared. The caller must Close both, in any order.
func (s *Session) Fork(ctx context.Context) (*Session, error) {
	fork, err := s.session.Fork(ctx)
	if err != nil {
		return nil, publicError(err)
	}
	return &Session{fork}, nil
}

// Close cancels the running steps, and removes the jail with its files.
func (s *Session) Close() { s.session.Close() }
