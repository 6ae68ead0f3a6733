package doctor

import (
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/diagnose"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/jail"
)

func kernel() Check {
	var name unix.Utsname
	_ = unix.Uname(&name)
	release := unix.ByteSliceToString(name.Release[:])
	if remedies := diagnose.Kernel(); len(remedies) > 0 {
		return found(Failed, "Linux %s lacks system calls that every jail needs", release).with(remedies...)
	}
	return found(OK, "Linux %s", release)
}

func (e *examination) start() Check {
	const mostRuns, mostTime = 21, time.Second
	var times []float64
	for begun := time.Now(); len(times) < mostRuns && (len(times) < 3 || time.Since(begun) < mostTime); {
		before := time.Now()
		result := e.shell(":", jail.Limits{})
		if len(times) == 0 {
			e.first = result
		}
		if !succeeded(result) {
			return unexpected(Failed, result)
		}
		times = append(times, math.Round(time.Since(before).Seconds()*1e4)/10)
	}
	first := times[0]
	slices.Sort(times)
	e.report.StartMS = times[len(times)/2]
	return found(OK, "%.1f ms to build a jail, run sh and clean up (median of %d; the first took %.1f)",
		e.report.StartMS, len(times), first)
}

func (e *examination) namespaces() Check {
	const kinds = "user mnt pid net ipc uts cgroup"
	result := e.shell("for kind in "+kinds+"; do readlink /proc/self/ns/$kind; done", jail.Limits{})
	if !succeeded(result) {
		return unexpected(Failed, result)
	}
	inside := strings.Fields(result.Stdout)
	for i, kind := range strings.Fields(kinds) {
		if ours, _ := os.Readlink("/proc/self/ns/" + kind); i >= len(inside) || inside[i] == ours {
			return found(Failed, "the jail shares the host's %s namespace", kind)
		}
	}
	return found(OK, "new %s", strings.ReplaceAll(kinds, " ", ", "))
}

func (e *examination) root() Check {
	result := e.shell("cat /proc/self/mountinfo; test ! -e /etc/shadow && test ! -e /sys/kernel || echo exposed",
		jail.Limits{})
	if !succeeded(result) {
		return unexpected(Failed, result)
	}
	if strings.HasSuffix(result.Stdout, "exposed\n") {
		return found(Failed, "the jail sees the host's /etc or /sys")
	}
	for line := range strings.Lines(result.Stdout) {
		const point, options = 4, 5
		mount := strings.Fields(line)
		if len(mount) > options && !strings.HasPrefix(mount[options], "ro,") &&
			!slices.Contains([]string{"/tmp", "/dev/shm", "/dev/pts"}, mount[point]) {
			return found(Failed, "%s is writable in the jail", mount[point])
		}
	}
	return found(OK, "read-only, without the host's own files")
}

func (e *examination) privileges() Check {
	result := e.shell("cat /proc/self/status", jail.Limits{})
	if !succeeded(result) {
		return unexpected(Failed, result)
	}
	for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"} {
		if !strings.Contains(result.Stdout, "\n"+set+":\t0000000000000000\n") {
			return found(Failed, "the program has capabilities in %s", set)
		}
	}
	if sysfile.Number(result.Stdout, "NoNewPrivs:") != 1 {
		return found(Failed, "the program could gain privileges")
	}
	return found(OK, "no capabilities, and none to be gained")
}

// seccomp counts filters, since gojail itself may run under one, and makes a call that
// needs no privilege, so that only the filter refuses it.
func (e *examination) seccomp() Check {
	const filters = "Seccomp_filters:"
	result := e.shell("cat /proc/self/status; unshare -U true || echo unshare: $?", jail.Limits{})
	if !succeeded(result) {
		return unexpected(Failed, result)
	}
	ours, _ := os.ReadFile("/proc/self/status")
	if sysfile.Number(result.Stdout, filters) <= sysfile.Number(string(ours), filters) {
		return found(Failed, "the program has no filter")
	}
	switch sysfile.Number(result.Stdout, "unshare:") {
	case 0:
		return found(Failed, "the filter let the program create a user namespace")
	case 127:
		return found(OK, "the filter is loaded")
	}
	return found(OK, "the filter is loaded, and refused unshare")
}
