package options

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

// Pool holds the flags of a command that runs many jobs.
type Pool struct {
	jail              *Jail
	jobs, maxSessions int
	cold              bool
	sessionIdle       string
}

// AddPool declares the flags that describe a pool, and those of its jails.
func AddPool(f *pflag.FlagSet) *Pool {
	o := addPoolOnly(f)
	o.jail = AddJail(f)
	o.jail.AddPreload()
	return o
}

func addPoolOnly(f *pflag.FlagSet) *Pool {
	o := &Pool{}
	f.IntVarP(&o.jobs, "jobs", "j", 0, "run `N` jobs at a time (default: one for each processor)")
	f.BoolVar(&o.cold, "cold", false, "start a new Python for each job, instead of forking a warm one")
	f.IntVar(&o.maxSessions, "max-sessions", 0, "keep at most `N` sessions (default 16)")
	f.StringVar(&o.sessionIdle, "session-idle", "", "end a session that is unused for `TIME` (default 10m)")
	return o
}

// AddPreload declares --preload.
func (o *Jail) AddPreload() {
	o.flags.StringArrayVar(&o.preload, "preload", nil, "import the Python `MODULES` (a,b) ahead of the jobs")
}

// Spec is Jail.Spec, with the pool's options.
func (o *Pool) Spec() (spec jail.Spec, pool jail.PoolOptions, err error) {
	o.jail.mayPatch = true
	if spec, err = o.jail.Spec(); err != nil {
		return spec, pool, err
	}
	pool = jail.PoolOptions{Jobs: o.jobs, Cold: o.cold, MaxSessions: o.maxSessions}
	if o.sessionIdle != "" {
		if pool.SessionIdle, err = units.ParseDuration(o.sessionIdle); err != nil {
			return spec, pool, fmt.Errorf("--session-idle: %w", err)
		}
	}
	for name, value := range map[string]int64{"jobs": int64(pool.Jobs), "max-sessions": int64(pool.MaxSessions),
		"session-idle": int64(pool.SessionIdle)} {
		if value <= 0 && o.jail.flags.Changed(name) {
			return spec, pool, fmt.Errorf("--%s must be above 0", name)
		}
	}
	return spec, pool, nil
}
