// Package diagnose works out why this host refused to build a jail, and what would help.
// It changes nothing, and runs only after something has gone wrong.
package diagnose

import (
	"errors"
	"slices"
	"syscall"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/printable"
)

// SeeDoctor is the hint for a failure whose cause is not known.
const SeeDoctor = "run `gojail doctor` to see what this host lacks"

// Hints returns the remedies for a failed step, most likely first.
func Hints(step *sandbox.StepError) []string { return thisHost().hints(step) }

// Cgroups returns the remedies for a host on which some limit has no cgroup.
func Cgroups() []string { return lines(thisHost().cgroupRemedies()) }

// Kernel returns a remedy if the kernel lacks something that every jail needs.
func Kernel() []string { return thisHost().oldKernel() }

func (h host) hints(step *sandbox.StepError) []string {
	errno, _ := errors.AsType[syscall.Errno](step.Err)
	hints := h.shortage(step.Step, errno)
	switch {
	case hints != nil:
	case errors.Is(step.Err, sandbox.ErrNoCgroups), step.Step == sandbox.StepCreateCgroup:
		hints = h.cgroupRemedies()
	case step.Step == "start gVisor":
		hints = slices.Concat(h.gvisor(step.Err), h.refusal(step, errno))
	case step.Step == sandbox.StepBoot:
		return nil // its error has the remedy
	default:
		hints = slices.Concat(h.oldKernel(), h.refusal(step, errno))
	}
	if len(hints) == 0 {
		return []string{SeeDoctor}
	}
	return lines(hints)
}

// lines keeps what was read from the host as text.
func lines(hints []string) []string {
	for i, hint := range hints {
		hints[i] = printable.Line(hint)
	}
	return hints
}
