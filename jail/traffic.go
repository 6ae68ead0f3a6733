package jail

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/oversight/policy"
)

// maxDecisions bounds those kept for one record, since the number of connections is up to the program.
const maxDecisions = 1000

// traffic is what a jail's proxy has seen that is in no record yet. A session's steps share one.
type traffic struct {
	mutex     sync.Mutex // held while a record is written, so that a policy sees each refusal once
	proxy     *egress.Proxy
	recorded  int // refusals
	decisions []audit.Decision
}

// serve starts a proxy that asks the policy, if there is one, about each connection.
func (o *overseer) serve(rules *egress.Rules, listener *os.File, current func() *record) (_ *egress.Proxy, err error) {
	t := current().traffic
	var decide func(context.Context, string, int) error
	if o.engine != nil {
		decide = func(ctx context.Context, host string, port int) error {
			err := current().ask(ctx, "connect", host, port)
			if _, denied := errors.AsType[*DeniedError](err); err != nil && !denied {
				// The program reads this, and the cause may name the host's files and servers.
				return errors.New("the policy gave no answer")
			}
			return err
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.proxy, err = rules.Serve(listener, decide)
	return t.proxy, err
}

// refusals counts those in no record yet. The caller holds the mutex.
func (t *traffic) refusals() int {
	if t.proxy == nil {
		return 0
	}
	return t.proxy.Refused() - t.recorded
}

func (t *traffic) history(past *audit.History) (policy.History, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	runs, err := past.Runs()
	history := policy.History{Runs: make([]policy.PastRun, len(runs)), CurrentDeniedConnections: t.refusals()}
	for i, run := range runs {
		history.Runs[i] = policy.PastRun{
			Time: run.Time, Status: run.Status, Labels: run.Labels,
			DeniedConnections: run.DeniedConnections, Count: run.Count,
		}
	}
	return history, err
}

func (t *traffic) decided(decision audit.Decision) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.decisions) < maxDecisions {
		t.decisions = append(t.decisions, decision)
	}
}

func (t *traffic) hasDecisions() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return len(t.decisions) > 0
}

// moveTo completes an end record, and has it written.
func (t *traffic) moveTo(end *audit.End, write func(*audit.End) error) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	end.Decisions, t.decisions = t.decisions, nil
	end.DeniedConnections = t.refusals()
	t.recorded += end.DeniedConnections
	return write(end)
}
