package options

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

// Pool holds the flags of a command that runs many jobs.
type Pool struct {
	Jail              *Jail
	jobs, maxSessions int
	cold              bool
	sessionIdle       string
}

// AddPool declares the flags that describe a pool, and those of its jails.
func AddPool(f *pflag.FlagSet) *Pool {
	o := addPoolOnly(f)
	o.Jail = AddJail(f)
	o.Jail.AddPreload()
	return o
}

func addPoolOnly(f *pflag.FlagSet) *Pool {
	o := &Pool{}
	f.IntVarP(&o.jobs, "jobs", "j", 0, "run `N` jobs at a time (default: one for each processor)")
	f.BoolVar(&o.cold, "cold", false, "start a new Python for each job, instead of forking a warm one")
	f.IntVar(&o.maxSessions, "max-sessions", 0, "keep at most `N` sessions (default 16)")
	f.StringVar(&o.sessionIdle, "session-idle", "", sessionIdleUsage)
	return o
}

const sessionIdleUsage = "end a session that is unused for `TIME` (default 10m)"

func parseSessionIdle(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	idle, err := units.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("--session-idle: %w", err)
	} else if idle <= 0 {
		return 0, errors.New("--session-idle must be above 0")
	}
	return idle, nil
}

// AddPreload declares --preload.
func (o *Jail) AddPreload() {
	o.flags.StringArrayVar(&o.preload, "preload", nil, "import the Python `MODULES` (a,b) ahead of the jobs")
}

// Spec is Jail.Spec, with the pool's options.
func (o *Pool) Spec() (spec jail.Spec, pool jail.PoolOptions, err error) {
	o.Jail.mayPatch = true
	if spec, err = o.Jail.Spec(); err != nil {
		return spec, pool, err
	}
	pool = jail.PoolOptions{Jobs: o.jobs, Cold: o.cold, MaxSessions: o.maxSessions}
	if pool.SessionIdle, err = parseSessionIdle(o.sessionIdle); err != nil {
		return spec, pool, err
	}
	for name, value := range map[string]int{"jobs": pool.Jobs, "max-sessions": pool.MaxSessions} {
		if value <= 0 && o.Jail.flags.Changed(name) {
			return spec, pool, fmt.Errorf("--%s must be above 0", name)
		}
	}
	return spec, pool, nil
}
