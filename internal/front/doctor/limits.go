package doctor

import (
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sandbox/diagnose"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/jail"
)

func (e *examination) cgroups() Check {
	by := e.first.EnforcedBy
	if by.Memory == by.Pids && by.Pids == by.CPU && strings.HasPrefix(by.CPU, "cgroup") {
		const all = "cgroup v%s, with the memory, pids and cpu controllers"
		if by.CPU == "cgroup2" && e.firstChildIsKilled() {
			return found(Warning, all+"; but this kernel kills a process that is cloned into a cgroup once cgroup.kill "+
				"has been used on the caller's, so jails join theirs afterwards, which is slower", "2").
				with("update the kernel, or start gojail in a new cgroup, as `systemd-run --scope` does")
		}
		return found(OK, all, strings.TrimPrefix(by.CPU, "cgroup"))
	}
	warning, _, _ := strings.Cut(strings.Join(e.first.Warnings, "; "), "; `gojail doctor`")
	return found(Warning, "%s", warning).with(diagnose.Cgroups()...)
}

// firstChildIsKilled reports whether init had to fork twice, so that the program is not process 2.
// It cannot tell where the runtime's threads have taken numbers in init.
func (e *examination) firstChildIsKilled() bool {
	if !pid1.SkipsRuntime() {
		return false
	}
	result := e.shell("echo $$", jail.Limits{})
	return succeeded(result) && result.Stdout != "2\n"
}

// held reports a limit that held, with a warning if no cgroup was behind it.
func held(what, mechanism string) Check {
	if strings.HasPrefix(mechanism, "cgroup") {
		return found(OK, "%s (%s)", what, mechanism)
	}
	return found(Warning, "%s, but by the fallback", what)
}

func (e *examination) memory() Check {
	// The full pipe makes dd hold its buffer for long enough for the fallback to notice.
	result := e.shell("dd if=/dev/zero bs=64M count=1 | sleep 5", jail.Limits{Memory: 16 << 20})
	switch {
	case result.Status == jail.StatusOutOfMemory:
		return held("64 MiB under a limit of 16 was stopped", result.EnforcedBy.Memory)
	case succeeded(result):
		return found(Failed, "a program held 64 MiB under a limit of 16")
	}
	return unexpected(Failed, result)
}

func (e *examination) pids() Check {
	const forks = "exec timeout 1 true" // a shell that cannot fork may keep trying
	if control := e.shell(forks, jail.Limits{}); !succeeded(control) {
		return unexpected(Warning, control)
	}
	result := e.shell(forks, jail.Limits{Pids: 1})
	switch {
	case succeeded(result):
		return found(Failed, "a program forked under a limit of one process")
	case result.Status == jail.StatusError:
		return unexpected(Failed, result)
	}
	return held("a fork past the limit was refused", result.EnforcedBy.Pids)
}

const spin = "i=0; while [ $i -lt 3000000 ]; do i=$((i + 1)); done"

func (e *examination) cpu() Check {
	const share, periodMS = 0.2, 100
	if e.first.EnforcedBy.CPU == "none" {
		return found(Warning, "--cpus is not enforced; --cpu-time and --timeout are")
	}
	result := e.shell(spin, jail.Limits{CPUs: share, Timeout: 500 * time.Millisecond})
	if result.Status != jail.StatusTimeout && !succeeded(result) {
		return unexpected(Failed, result)
	}
	// The set-up may be charged too, and the run begins and ends in the middle of a period.
	elapsed := result.Usage.SetupMS + result.Usage.WallMS
	if result.Usage.CPUMS > 2*share*(elapsed+2*periodMS) {
		return found(Failed, "a busy loop got %.0f ms of CPU in %.0f under --cpus %v", result.Usage.CPUMS, elapsed, share)
	}
	return found(OK, "a busy loop got %.0f ms of CPU in %.0f under --cpus %v (%s)",
		result.Usage.CPUMS, elapsed, share, result.EnforcedBy.CPU)
}

func (e *examination) timeout() Check {
	result := e.shell("exec sleep 5", jail.Limits{Timeout: 50 * time.Millisecond})
	switch {
	case result.Status == jail.StatusTimeout:
		return found(OK, "a program given 50 ms was ended after %.0f", result.Usage.WallMS)
	case succeeded(result):
		return found(Failed, "a program given 50 ms ran for 5 s")
	}
	return unexpected(Failed, result)
}
