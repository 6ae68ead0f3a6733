package oversight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/oversight/policy"
	"github.com/gojail/gojail/internal/sandbox"
)

// maxDecisions bounds those kept for one record, since the number of connections is up to the program.
const maxDecisions = 1000

// Traffic is what a jail's proxy has seen that is in no record yet. A session's steps share one.
type Traffic struct {
	mutex     sync.Mutex // held while a record is written, so that a policy sees each refusal once
	proxy     *egress.Proxy
	recorded  int // refusals
	decisions []audit.Decision
}

// Serve starts a box's proxy, or returns nil if it has no network. The proxy asks the policy, if there
// is one, about each connection, on behalf of the run that current returns.
func (o *Overseer) Serve(box sandbox.Box, current func() *Record) (_ *egress.Proxy, err error) {
	if o.planner.Egress == nil {
		return nil, nil
	}
	t := current().traffic
	var decide egress.Decider
	if o.engine != nil {
		decide = func(ctx context.Context, about egress.Attempt) error {
			err := current().ask(ctx, "connect", about)
			if err != nil && !fault.Is[*fault.DeniedError](err) {
				// The program reads this, and the cause may name the host's files and servers.
				return errors.New("the policy gave no answer")
			}
			return err
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	listener, table := box.Listen()
	if t.proxy, err = o.planner.Egress.Serve(listener, decide); err != nil {
		return nil, fmt.Errorf("cannot start the egress proxy: %w", err)
	}
	t.proxy.WatchClients(table)
	return t.proxy, nil
}

// refusals counts those in no record yet. The caller holds the mutex.
func (t *Traffic) refusals() int {
	if t.proxy == nil {
		return 0
	}
	return t.proxy.Refused() - t.recorded
}

func secretsSent(connections []audit.Connection) (sent []audit.SecretSent) {
	for _, c := range connections {
		for name := range strings.SplitSeq(c.Secret, ",") {
			if use := (audit.SecretSent{Name: name, Host: c.Host, Port: c.Port}); name != "" && !slices.Contains(sent, use) {
				sent = append(sent, use)
			}
		}
	}
	return sent
}

func (t *Traffic) history(past *audit.History) (policy.History, error) {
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

func (t *Traffic) decided(decision audit.Decision) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.decisions) < maxDecisions {
		t.decisions = append(t.decisions, decision)
	}
}

// HasDecisions reports whether the policy has decided anything that is in no record yet.
func (r *Record) HasDecisions() bool {
	t := r.traffic
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return len(t.decisions) > 0
}

// Join makes an admitted step the one that accounts for a jail's traffic.
func (r *Record) Join(t *Traffic) {
	for _, admission := range r.traffic.decisions {
		t.decided(admission)
	}
	r.traffic = t
}

// StandIn returns a record that asks about a jail's connections on this one's behalf, and leaves
// them to records between steps. It is for a step that may end during another.
func (r *Record) StandIn(t *Traffic) *Record {
	return &Record{overseer: r.overseer, runID: r.runID, plan: r.plan, traffic: t}
}
