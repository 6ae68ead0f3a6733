package jail

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/oversight/policy"
	"github.com/gojail/gojail/internal/sysfile"
)

// An overseer holds a Spec's audit log and policy. Without either it does nothing.
type overseer struct {
	planner *planner
	caller  audit.Caller

	log      *audit.Log
	logPath  string
	optional bool  // the log is the default one, and no policy depends on it
	unlogged error // why the default log could not be opened

	engine  *policy.Engine
	history *audit.History // nil without a policy
}

func newOverseer(ctx context.Context, p *planner, frontend string) (*overseer, error) {
	o := &overseer{planner: p}
	if p.spec.Audit == "" && p.spec.Policy == "" {
		return o, nil
	}
	o.caller = audit.Caller{UID: os.Getuid(), PID: os.Getpid(), Frontend: frontend}
	o.caller.User = userName(o.caller.UID)
	if err := o.openLog(p.spec.Audit); err != nil {
		return nil, err
	}
	if p.spec.Policy != "" {
		o.history = audit.NewHistory(o.log)
		var err error
		if o.engine, err = policy.Open(ctx, p.spec.Policy); err != nil {
			o.close()
			return nil, &SetupError{Step: "load the policy", Err: err}
		}
	}
	return o, nil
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

func (o *overseer) openLog(name string) (err error) {
	if name == "" {
		return nil
	}
	if name == DefaultAudit {
		o.optional = o.planner.spec.Policy == ""
		name, err = audit.DefaultPath()
	}
	if err == nil {
		o.logPath, err = filepath.Abs(name)
	}
	if err == nil {
		for _, m := range o.planner.mounts {
			if m.Private && modeOf(m) == ReadWrite && holds(m.Source, o.logPath) {
				return invalid("the writable volume %s holds the audit log %s, which the program could then rewrite: mount less, or move the log with --audit", m.Source, o.logPath)
			}
		}
		o.log, err = audit.Open(o.logPath)
	}
	if err != nil && o.optional {
		o.unlogged = err
	} else if err != nil {
		return o.logError("open the audit log", err)
	}
	return nil
}

func (o *overseer) logError(step string, err error) error {
	if o.planner.spec.Policy != "" {
		err = fmt.Errorf("%w; --policy takes its history from the log, so repair that, "+
			"choose another with --audit FILE, or keep the history in memory with --audit off", err)
	}
	return &SetupError{Step: step, Err: err}
}

func (o *overseer) close() {
	if o.log != nil {
		_ = o.log.Close() // every record was written when it was made
	}
	if o.engine != nil {
		o.engine.Close()
	}
}
