package pool

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/run"
)

// What a session's jail does between steps is recorded this soon. The wait doubles with each
// record, so that a busy program cannot push the others out of the log.
const (
	firstRecordWait   = time.Second
	longestRecordWait = time.Minute
)

// maxUnreported bounds the connections between steps that are kept for the next step's Result.
const maxUnreported = 2048

const unlistedFormat = "%d more connections were attempted between steps than can be listed"

// watchBetweenSteps records the jail's connections until stopWatching. Meanwhile it holds the Session's fields.
func (s *Session) watchBetweenSteps() {
	if s.box == nil || s.box.Proxy == nil {
		return
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	s.watcher = func() {
		close(stop)
		<-stopped
	}
	go func() {
		defer close(stopped)
		for wait := firstRecordWait; ; {
			select {
			case <-stop:
				return
			case <-time.After(wait):
			}
			recorded := s.recordBetweenSteps()
			if recorded {
				wait = min(2*wait, longestRecordWait)
			}
		}
	}()
}

func (s *Session) stopWatching() {
	if s.watcher != nil {
		s.watcher()
		s.watcher = nil
	}
}

// recordBetweenSteps writes down what the proxy has seen since the last record, and reports whether there was any.
func (s *Session) recordBetweenSteps() bool {
	if s.box == nil || s.box.Proxy == nil {
		return false
	}
	step := s.box.current.Load()
	attempts, dropped := s.box.Proxy.Take()
	if len(attempts) == 0 && !step.HasDecisions() {
		return false
	}
	end := &audit.End{Status: audit.BetweenSteps}
	if dropped > 0 {
		end.Message = fmt.Sprintf(unlistedFormat, dropped)
	}
	for _, attempt := range attempts {
		end.Connections = append(end.Connections, audit.Connection(attempt))
	}
	kept := min(len(attempts), maxUnreported-len(s.unreported))
	s.unreported = append(s.unreported, end.Connections[:kept]...)
	s.unlisted += dropped + len(attempts) - kept
	record := step.Between(run.NewID())
	if err := record.End(end); err != nil { // a jail that cannot be audited must not go on connecting
		s.unaudited = err
		s.box.Kill()
	}
	s.lapse = cmp.Or(s.lapse, record.Lapse)
	return true
}

// reportBetweenSteps starts a step's Result with what happened since the last one.
func (s *Session) reportBetweenSteps(result *run.Result) {
	result.Connections, result.Recorded = s.unreported, len(s.unreported)
	if s.unlisted > 0 {
		result.Warn(unlistedFormat, s.unlisted)
	}
	if s.lapse != nil {
		result.Warn("connections made since the last step are not audited: %v", s.lapse)
	}
	s.unreported, s.unlisted, s.lapse = nil, 0, nil
}
