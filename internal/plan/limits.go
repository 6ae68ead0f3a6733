package plan

import (
	"cmp"
	"math"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/text/units"
)

// The bounds on input. docs/reference.md lists them.
const (
	minMemory    = 1 << 20
	maxPids      = 1 << 20
	minCPUs      = 0.01 // the kernel's smallest quota
	maxCPUs      = 4096
	maxMounts    = 100
	maxFiles     = 4096
	maxCode      = 16 << 20
	maxFileBytes = 1 << 30
	maxArgument  = 128<<10 - 1 // the kernel's MAX_ARG_STRLEN
	maxArguments = 2 << 20     // of arguments and variables together: the usual ARG_MAX
)

// MaxCapture bounds Limits.MaxOutput.
const MaxCapture = 1 << 30

// DefaultLimits returns the limits that a zero Limits stands for.
func DefaultLimits() Limits {
	return Limits{
		Memory: 256 << 20, Pids: 64, CPUs: 1, Timeout: 10 * time.Second, MaxOutput: 1 << 20,
		CompileMemory: 1 << 30, CompileTimeout: 30 * time.Second,
	}
}

// or fills in the limits that are not set.
func (l Limits) or(other Limits) Limits {
	return Limits{
		Memory: cmp.Or(l.Memory, other.Memory), Pids: cmp.Or(l.Pids, other.Pids), CPUs: cmp.Or(l.CPUs, other.CPUs),
		CPUTime: cmp.Or(l.CPUTime, other.CPUTime), Timeout: cmp.Or(l.Timeout, other.Timeout),
		MaxOutput:     cmp.Or(l.MaxOutput, other.MaxOutput),
		CompileMemory: cmp.Or(l.CompileMemory, other.CompileMemory), CompileTimeout: cmp.Or(l.CompileTimeout, other.CompileTimeout),
	}
}

func (l Limits) check() error {
	switch {
	case l.Memory < minMemory:
		return fault.Invalid("--memory %d is a number of bytes, and too few to run anything: give at least 1m", l.Memory)
	case l.Pids < 1 || l.Pids > maxPids:
		return fault.Invalid("--pids-limit %d is out of range: give 1 to %d", l.Pids, maxPids)
	case !(l.CPUs >= minCPUs && l.CPUs <= maxCPUs):
		return fault.Invalid("--cpus %v is out of range: give %v to %v", l.CPUs, minCPUs, maxCPUs)
	case l.CPUTime < 0:
		return fault.Invalid("--cpu-time %v is negative: give a time such as 2s", l.CPUTime)
	case l.Timeout < 0 && l.Timeout != NoTimeout:
		return fault.Invalid("--timeout %v is negative: give a time such as 10s", l.Timeout)
	case l.CompileMemory < minMemory:
		return fault.Invalid("--compile-memory %d is a number of bytes, and too few to compile anything: give one such as 1g", l.CompileMemory)
	case l.CompileTimeout < 0 && l.CompileTimeout != NoTimeout:
		return fault.Invalid("--compile-timeout %v is negative: give a time such as 30s", l.CompileTimeout)
	case l.MaxOutput < 1 || l.MaxOutput > MaxCapture:
		return fault.Invalid("--max-output %d is out of range: give 1 byte to %s", l.MaxOutput, units.FlagSize(MaxCapture))
	}
	return nil
}

// within returns a job's limits, which may only tighten those of its pool.
func (l Limits) within(ceiling Limits) (Limits, error) {
	l = l.or(ceiling)
	wider := func(flag string, most any) (Limits, error) {
		return l, fault.Invalid("a job can only tighten the limits: its %s is above the %v of --%s", flag, most, flag)
	}
	switch {
	case l.Memory > ceiling.Memory:
		return wider("memory", units.FlagSize(ceiling.Memory))
	case l.Pids > ceiling.Pids:
		return wider("pids-limit", ceiling.Pids)
	case l.CPUs > ceiling.CPUs:
		return wider("cpus", ceiling.CPUs)
	case ceiling.CPUTime > 0 && l.CPUTime > ceiling.CPUTime:
		return wider("cpu-time", ceiling.CPUTime)
	case ceiling.Timeout > 0 && (l.Timeout > ceiling.Timeout || l.Timeout == NoTimeout):
		return wider("timeout", ceiling.Timeout)
	case l.CompileMemory > ceiling.CompileMemory:
		return wider("compile-memory", units.FlagSize(ceiling.CompileMemory))
	case ceiling.CompileTimeout > 0 && (l.CompileTimeout > ceiling.CompileTimeout || l.CompileTimeout == NoTimeout):
		return wider("compile-timeout", ceiling.CompileTimeout)
	case l.MaxOutput > ceiling.MaxOutput:
		return wider("max-output", units.FlagSize(ceiling.MaxOutput))
	}
	return l, l.check()
}

func (p *Planner) planStack() error {
	const least = 64 << 10
	stack := sandbox.Ulimit{Soft: p.Spec.Stack.Soft, Hard: cmp.Or(p.Spec.Stack.Hard, p.Spec.Stack.Soft)}
	switch {
	case stack == sandbox.Ulimit{}:
	case stack.Soft < least && stack.Soft != -1:
		return fault.Invalid("--ulimit stack=%d is a number of bytes, and too few to run anything: give at least 64k", stack.Soft)
	case stack.Hard < -1 || uint64(stack.Soft) > uint64(stack.Hard):
		return fault.Invalid("--ulimit stack has a soft limit above its hard one: write it as stack=64m, or stack=64m:1g")
	}
	p.Common.Stack = stack
	return nil
}

// processors is how many the program is told that it has.
func (l Limits) processors() int { return int(math.Ceil(l.CPUs)) }

func (l Limits) forSandbox() sandbox.Limits {
	const longest = math.MaxInt64 / 2 // leaves room to add to it
	timeout := min(max(l.Timeout, 0), longest)
	return sandbox.Limits{Memory: l.Memory, Pids: l.Pids, CPUs: l.CPUs, CPUTime: l.CPUTime, Timeout: timeout}
}
