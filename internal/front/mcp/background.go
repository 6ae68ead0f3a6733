package mcp

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gojail/gojail/jail"
)

const (
	maxBackground = 32 // those that have ended give way
	maxWait       = 5 * time.Minute
	// firstWait lets a step that fails at once, or says where it listens, do so in the call that starts it.
	firstWait = 500 * time.Millisecond

	statusRunning jail.Status = "running"
)

// A backgroundStep outlasts the call that started it.
type backgroundStep struct {
	id             int
	session        string
	stop           context.CancelFunc
	stdout, stderr tail
	ended          chan struct{}

	mutex  sync.Mutex
	result outcome // so far
}

type backgroundTable struct {
	mutex  sync.Mutex
	steps  []*backgroundStep // the oldest first
	lastID int
}

type outputInput struct {
	Session string  `json:"session"`
	ID      int     `json:"id"`
	Wait    float64 `json:"wait_seconds"`
}

func (t *tools) runInBackground(call context.Context, job jail.Job, in runInput) outcome {
	life, stop := context.WithCancel(context.Background()) // the pool ends it with its session
	step := &backgroundStep{session: job.Session, stop: stop, ended: make(chan struct{})}
	step.stdout.room, step.stderr.room, step.result.Status = maxStdout, maxStderr, statusRunning
	job.Stdout, job.Stderr = &step.stdout, &step.stderr
	defer context.AfterFunc(call, stop)() // the model would not learn that it runs
	start := t.steps.run(call, job.Session, func(ctx context.Context) outcome {
		defer context.AfterFunc(ctx, stop)()
		t.unread.awaitRoom(ctx, 0, unreadToStart)
		if err := t.background.add(step); err != nil {
			return failure(err)
		}
		process, err := t.pool.Start(life, in.fill(job))
		if err != nil {
			t.background.remove(func(other *backgroundStep) bool { return other == step })
			return failure(err)
		}
		go step.follow(process)
		return outcome{Result: jail.Result{Status: statusRunning}}
	})
	if start.Status != statusRunning {
		stop()
		return start
	}
	result := step.read(call, firstWait)
	result.SessionLost, result.Warnings = result.SessionLost || start.SessionLost, append(start.Warnings, result.Warnings...)
	return result
}

func (s *backgroundStep) follow(process *jail.Process) {
	defer close(s.ended)
	defer s.stop()
	s.mutex.Lock()
	s.result.Ports = process.Ports()
	s.mutex.Unlock()
	result, _ := process.Wait() // the result has the error's message
	result.Stdout, result.Stderr, result.StdoutBase64, result.StderrBase64 = "", "", nil, nil
	ended := outcomeOf(result)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.result = ended
}

// read gives each piece of output, and all that comes with the end, once.
func (s *backgroundStep) read(call context.Context, wait time.Duration) outcome {
	select {
	case <-s.ended:
	case <-time.After(wait):
	case <-call.Done():
	}
	if call.Err() != nil {
		return notStarted()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	result, hasEnded := s.result, s.result.Status != statusRunning
	result.backgroundID, result.isStep = s.id, true
	result.Stdout, result.StdoutTruncated = s.stdout.take(hasEnded)
	result.Stderr, result.StderrTruncated = s.stderr.take(hasEnded)
	s.result = outcome{Result: jail.Result{
		RunID: result.RunID, Status: result.Status, ExitCode: result.ExitCode, Signal: result.Signal,
		Message: result.Message, Usage: result.Usage, Ports: result.Ports,
	}}
	return result
}

func (t *tools) readOutput(ctx context.Context, in outputInput) outcome {
	step, err := t.background.find(in.Session, in.ID)
	if err != nil {
		return failure(err)
	}
	// A model that is waiting for a long build has not left the session.
	t.pool.TouchSession(in.Session)
	defer t.pool.TouchSession(in.Session)
	t.unread.awaitRoom(ctx, 0, unreadToStart)
	result := step.read(ctx, seconds(in.Wait))
	result.Warnings = t.standing.untold(ctx, result.Warnings)
	return result
}

func (t *tools) stopBackground(ctx context.Context, in outputInput) outcome {
	step, err := t.background.find(in.Session, in.ID)
	if err != nil {
		return failure(err)
	}
	step.stop()
	result := step.read(ctx, maxWait)
	if result.isAsAsked = true; result.Status == jail.StatusCanceled {
		result.Message = "it was stopped"
	}
	result.Warnings = t.standing.untold(ctx, result.Warnings)
	return result
}

func (b *backgroundTable) add(step *backgroundStep) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.steps) == maxBackground {
		oldest := slices.IndexFunc(b.steps, (*backgroundStep).hasEnded)
		if oldest < 0 {
			return fmt.Errorf("%d background steps are running already: end one with %s", maxBackground, stopTool)
		}
		b.steps = slices.Delete(b.steps, oldest, oldest+1)
	}
	b.lastID++
	step.id, b.steps = b.lastID, append(b.steps, step)
	return nil
}

func (s *backgroundStep) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// find takes an id of 0 for the session's latest step.
func (b *backgroundTable) find(session string, id int) (*backgroundStep, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var ids []int
	for _, step := range slices.Backward(b.steps) {
		if step.session != session {
			continue
		}
		if id == 0 || id == step.id {
			return step, nil
		}
		ids = append(ids, step.id)
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("the session %.100q has no background step: start one with background set to true", session)
	}
	return nil, fmt.Errorf("the session %.100q has no background step %d: give one of %v", session, id, ids)
}

func (b *backgroundTable) forget(session string) {
	b.remove(func(step *backgroundStep) bool { return step.session == session })
}

func (b *backgroundTable) remove(isMeant func(*backgroundStep) bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.steps = slices.DeleteFunc(b.steps, isMeant)
}
