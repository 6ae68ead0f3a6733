package session

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/jail"
)

// A flag that was in neither list would be ignored on a later step, without a word.
func TestEveryFlagIsAStepsOwnOrFixed(t *testing.T) {
	ofAStep := []string{
		"memory", "pids-limit", "cpus", "cpu-time", "timeout", "max-output", "env", "env-file", "workdir", "label", "name", "config",
		"patch", "session", "close", "session-idle", "keep-warm", "compile-memory", "compile-timeout",
	}
	flags := options.NewFlagSet("")
	options.AddJail(flags).AddSingle()
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, isFixed := fixedFlags(&jail.Spec{})[flag.Name]; !flag.Hidden && isFixed == slices.Contains(ofAStep, flag.Name) {
			t.Errorf("--%s must be in one of the lists", flag.Name)
		}
	})
}
