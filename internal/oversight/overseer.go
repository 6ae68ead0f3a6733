// Package oversight puts each run to the policy, and into the audit log.
package oversight

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/policy"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sysfile"
)

// DefaultLog stands for the log in the user's state directory.
const DefaultLog = "default"

// An Overseer holds a Spec's audit log and policy. Without either it does nothing.
type Overseer struct {
	planner *plan.Planner
	caller  audit.Caller

	log      *audit.Log
	LogPath  string
	optional bool  // the log is the default one, and no policy depends on it
	unlogged error // why the default log could not be opened

	engine  *policy.Engine
	history *audit.History // nil without a policy
}

// New opens them. frontend names the kind of caller in the records.
func New(ctx context.Context, p *plan.Planner, frontend string) (*Overseer, error) {
	o := &Overseer{planner: p}
	if p.Spec.Audit == "" && p.Spec.Policy == "" {
		return o, nil
	}
	o.caller = audit.Caller{UID: os.Getuid(), PID: os.Getpid(), Frontend: frontend}
	o.caller.User = userName(o.caller.UID)
	if err := o.openLog(p.Spec.Audit); err != nil {
		return nil, err
	}
	if p.Spec.Policy != "" {
		o.history = audit.NewHistory(o.log)
		var err error
		if o.engine, err = policy.Open(ctx, p.Spec.Policy); err != nil {
			o.Close()
			return nil, &fault.SetupError{Step: "load the policy", Err: err}
		}
	}
	return o, nil
}

// For returns the same log and policy, for another Spec's runs. It is not to be closed.
func (o *Overseer) For(p *plan.Planner) *Overseer {
	shared := *o
	shared.planner = p
	return &shared
}

// userName reads /etc/passwd itself, since os/user would cost every start; and not $USER,
// which the caller could set to anything.
func userName(uid int) string {
	id := strconv.Itoa(uid)
	passwd, _ := sysfile.Read(unix.AT_FDCWD, "/etc/passwd")
	for line := range strings.Lines(passwd) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && fields[2] == id {
			return fields[0]
		}
	}
	return id
}

func (o *Overseer) openLog(name string) (err error) {
	if name == "" {
		return nil
	}
	if name == DefaultLog {
		o.optional = o.planner.Spec.Policy == ""
		name, err = audit.DefaultPath()
	}
	if err == nil {
		o.LogPath, err = filepath.Abs(name)
	}
	if err == nil {
		for _, m := range o.planner.Volumes() {
			if plan.ModeOf(m) == plan.ReadWrite && plan.Holds(m.Source, o.LogPath) {
				return fault.Invalid("the writable volume %s holds the audit log %s, which the program could then rewrite: mount less, or move the log with --audit", m.Source, o.LogPath)
			}
		}
		o.log, err = audit.Open(o.LogPath)
	}
	if err != nil && o.optional {
		o.unlogged = err
	} else if err != nil {
		return o.logError("open the audit log", err)
	}
	return nil
}

func (o *Overseer) logError(step string, err error) error {
	if o.planner.Spec.Policy != "" {
		err = fmt.Errorf("%w; --policy takes its history from the log, so repair that, "+
			"choose another with --audit FILE, or keep the history in memory with --audit off", err)
	}
	return &fault.SetupError{Step: step, Err: err}
}

// Close ends the policy's engine, if that is ours.
func (o *Overseer) Close() {
	if o.log != nil {
		_ = o.log.Close() // every record was written when it was made
	}
	if o.engine != nil {
		o.engine.Close()
	}
}
