package options

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

// Single holds the flags of a command that runs one program.
type Single struct {
	// These are valid after Spec.
	Session     string
	Close       bool
	KeepWarm    time.Duration // 0 if it is off
	SessionIdle time.Duration // 0 if it was not given
	Patch       *PatchFile    // or nil

	jail                  *Jail
	keepWarm, sessionIdle string
}

// AddSingle declares them, beside those of the jail.
func (o *Jail) AddSingle() *Single {
	s, f := &Single{jail: o}, o.flags
	o.AddPatch()
	f.StringVar(&s.Session, "session", "", "run as a step in the lasting jail `NAME`, which keeps the first step's flags")
	f.BoolVar(&s.Close, "close", false, "end the --session, after the step if there is one")
	f.StringVar(&s.sessionIdle, "session-idle", "", sessionIdleUsage)
	f.StringVar(&s.keepWarm, "keep-warm", "",
		"keep jails and Python ready for later runs, until unused for `TIME` (or $"+pid1.KeepWarmVariable+")")
	o.AddPreload()
	f.Lookup("preload").Usage = "with --keep-warm or --session, import the Python `MODULES` (a,b) ahead of the runs"
	return s
}

// Spec is Jail.Spec, and fills in the exported fields.
func (s *Single) Spec() (spec jail.Spec, err error) {
	if spec, err = s.jail.Spec(); err != nil {
		return spec, err
	}
	if s.Close && s.Session == "" {
		return spec, errors.New("--close ends a session: name it with --session")
	}
	if s.SessionIdle, err = parseSessionIdle(s.sessionIdle); err != nil {
		return spec, err
	}
	if s.KeepWarm, err = parseKeepWarm(s.keepWarm); err != nil {
		return spec, err
	}
	s.Patch, err = s.jail.OpenPatch(&spec, s.Session == "")
	spec.Diff = s.Patch != nil
	return spec, err
}

func parseKeepWarm(flag string) (time.Duration, error) {
	source, text := "--keep-warm", flag
	if text == "" {
		source, text = pid1.KeepWarmVariable, os.Getenv(pid1.KeepWarmVariable)
	}
	if strings.TrimSpace(text) == "" && flag == "" || keyword(text) == "off" {
		return 0, nil
	}
	idle, err := units.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w; 0 turns it off", source, err)
	}
	return idle, nil
}
