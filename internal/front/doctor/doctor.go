// Package doctor tries each wall on this host, by running small jails against it. Every probe
// is harmless, and ends by itself, if the wall that it tries is missing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sandbox/diagnose"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

// A Status is the outcome of a Check.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // jails work, but this is weaker or unavailable
	Failed  Status = "failed"  // jails do not start, or a wall did not hold
	Absent  Status = "absent"  // an optional part is not installed
	Skipped Status = "skipped" // no jail starts, so it could not be tried
)

// A Check is what one probe found.
type Check struct {
	Name     string   `json:"name"`
	Status   Status   `json:"status"`
	Detail   string   `json:"detail"`
	Remedies []string `json:"remedies,omitempty"`
}

// A Report is what `gojail doctor --json` prints.
type Report struct {
	OK         bool            `json:"ok"` // no check failed
	StartMS    float64         `json:"start_ms,omitempty"`
	EnforcedBy jail.EnforcedBy `json:"enforced_by"`
	Checks     []Check         `json:"checks"`
}

type examination struct {
	ctx     context.Context
	options Options
	base    jail.Spec
	run     func(context.Context, jail.Spec) (jail.Result, error)
	first   jail.Result // of the plainest jail
	report  Report
}

// Options are as in a jail.Spec. Kernel and Accel are for the one probe of a microVM.
type Options struct{ CgroupParent, Kernel, Accel string }

// Examine runs every probe.
func Examine(ctx context.Context, o Options) Report {
	e := examination{ctx: ctx, options: o, base: jail.Spec{CgroupParent: o.CgroupParent}, run: jail.Run}
	return e.examine()
}

func (e *examination) examine() Report {
	probes := []struct {
		name      string
		try       func() Check
		needsJail bool
	}{
		{"kernel", kernel, false},
		{"start", e.start, false},
		{"namespaces", e.namespaces, true},
		{"root", e.root, true},
		{"privileges", e.privileges, true},
		{"seccomp", e.seccomp, true},
		{"cgroups", e.cgroups, true},
		{"memory", e.memory, true},
		{"pids", e.pids, true},
		{"cpu", e.cpu, true},
		{"timeout", e.timeout, true},
		{"rw volumes", e.writableVolume, true},
		{"cow volumes", e.copyOnWriteVolume, true},
		{"warm python", e.warmPython, true},
		{"audit log", auditLog, false},
		{"gvisor", e.gvisor, true},
		{"microvm", e.microVM, true},
		{"opa", opa, false},
	}
	for _, probe := range probes {
		check := Check{Status: Skipped, Detail: "no jail starts"}
		if !probe.needsJail || e.first.Status == jail.StatusExited {
			check = probe.try()
		}
		check.Name, check.Detail = probe.name, printable.Line(check.Detail)
		e.report.Checks = append(e.report.Checks, check)
	}
	e.report.EnforcedBy = e.first.EnforcedBy
	e.report.OK = e.report.count(Failed) == 0
	return e.report
}

func found(status Status, format string, args ...any) Check {
	return Check{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) with(remedies ...string) Check {
	c.Remedies = slices.DeleteFunc(slices.Clone(remedies),
		func(remedy string) bool { return remedy == diagnose.SeeDoctor })
	return c
}

// unexpected reports a run that did not go as its probe needs.
func unexpected(status Status, result jail.Result) Check {
	if result.Message != "" {
		return found(status, "%s", result.Message).with(result.Hints...)
	}
	said, _, _ := strings.Cut(strings.TrimSpace(result.Stderr), "\n")
	return found(status, "the probe exited with %d: %.200s", result.ExitCode, said).with(result.Hints...)
}

func succeeded(result jail.Result) bool {
	return result.Status == jail.StatusExited && result.ExitCode == 0
}

// shell runs a script that needs only POSIX sh and the common utilities.
func (e *examination) shell(script string, limits jail.Limits, volumes ...jail.Volume) jail.Result {
	spec := e.base
	spec.Command, spec.Limits, spec.Volumes = []string{"/bin/sh", "-ec", script}, limits, volumes
	return e.result(spec)
}

func (e *examination) result(spec jail.Spec) jail.Result {
	spec.Limits.Timeout = cmp.Or(spec.Limits.Timeout, time.Minute) // a loaded host is not a broken one
	result, err := e.run(e.ctx, spec)
	if errors.Is(err, jail.ErrNotFound) {
		result.Hints = []string{"the probes need /bin/sh and the common utilities, from coreutils or BusyBox"}
	}
	return result
}
