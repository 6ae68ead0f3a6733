package namespaces

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/pid1"
)

const (
	// A program that ends before the first check costs no watching at all.
	checkInterval = 10 * time.Millisecond
	// Init keeps the deadline. The supervisor steps in if that is not enough, as when the
	// killed processes are waiting for their CPU quota.
	deadlineGrace = 50 * time.Millisecond
)

func nanoseconds(t [2]int64) int64 { return t[0]*1e9 + t[1] }

func (j *jail) elapsed() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano() - j.started)
}

func (j *jail) Wait() sandbox.Outcome {
	report, err := j.watch()
	outcome := sandbox.Outcome{End: sandbox.Finished, Status: syscall.WaitStatus(report.Value)}
	if err == nil {
		outcome.Wall = time.Duration(nanoseconds(report.Time) - j.started)
	} else {
		outcome.Wall = j.elapsed()
		j.Kill(sandbox.Failed)
		j.awaitInit()
	}
	j.mutex.Lock()
	j.sampled.CPU = max(j.sampled.CPU, time.Duration(report.CPUMicros)*time.Microsecond)
	j.sampled.PeakMemory = max(j.sampled.PeakMemory, report.MaxRSSKiB<<10)
	killedFor := j.killedFor
	j.mutex.Unlock()
	outcome.Usage = j.usage(err != nil || report.Kind == pid1.Expired || report.Value != 0)

	switch {
	case outcome.OutOfMemory:
		outcome.End = sandbox.OutOfMemory
	case err != nil && killedFor == sandbox.Failed:
		outcome.End, outcome.Err = sandbox.Failed, err
	case err != nil:
		outcome.End = killedFor
	case report.Kind == pid1.Expired:
		outcome.End = sandbox.Timeout
	}
	return outcome
}

// watch waits for init's last report, and kills the jail when it passes a limit that the
// kernel does not enforce.
func (j *jail) watch() (pid1.Report, error) {
	var stopOOMEvents func()
	pollsOOM := false
	for wait := checkInterval; ; {
		_ = j.control.file.SetReadDeadline(time.Now().Add(wait))
		report, err := j.next()
		if err == nil && report.Kind == pid1.Tracing {
			continue
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return report, err
		}
		if stopOOMEvents == nil && !pollsOOM {
			stopOOMEvents, err = j.group.OnOOM(func() { j.Kill(sandbox.OutOfMemory) })
			if pollsOOM = err != nil; !pollsOOM {
				defer stopOOMEvents()
			}
		}
		if pollsOOM && j.group.OOMKilled() {
			j.Kill(sandbox.OutOfMemory)
		}
		if wait = j.check(); pollsOOM {
			wait = min(wait, checkInterval)
		}
	}
}

// check enforces the limits, and returns how soon one can be reached.
func (j *jail) check() (wait time.Duration) {
	wait = time.Hour
	if j.watchesProc() {
		wait = checkInterval
		if j.sampleProc() > j.limits.Memory && !j.group.Has(cgroup.Memory) {
			j.Kill(sandbox.OutOfMemory)
		}
	}
	if j.group.CountsSocketsApart() && !j.plan.Nests {
		wait = min(wait, j.checkSockets())
	}
	if j.limits.CPUTime > 0 {
		wait = checkInterval
		if j.usage(false).CPU >= j.limits.CPUTime {
			j.Kill(sandbox.CPULimit)
		}
	}
	if j.limits.Timeout > 0 {
		left := j.limits.Timeout - j.elapsed() + deadlineGrace
		if left <= 0 {
			j.Kill(sandbox.Timeout)
			return wait
		}
		wait = min(wait, left)
	}
	return wait
}

// checkSockets holds the network's buffers and all other memory to the one limit.
func (j *jail) checkSockets() (wait time.Duration) {
	sockets := j.group.SocketMemory()
	if sockets == 0 {
		return 10 * checkInterval
	}
	if sockets+j.group.UnreclaimableMemory() > j.limits.Memory {
		j.Kill(sandbox.OutOfMemory)
	}
	return checkInterval
}

func (j *jail) Usage() sandbox.Usage { return j.usage(true) }

// usage prefers the cgroup's figures, which miss nothing, to those that were sampled.
func (j *jail) usage(withPidsLimit bool) sandbox.Usage {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	usage := j.sampled
	if j.group.Has(cgroup.Accounting) {
		usage.CPU = j.group.CPUTime()
	}
	if peak := j.group.PeakMemory(); peak > 0 {
		usage.PeakMemory = peak
	}
	usage.OutOfMemory = j.group.OOMKilled()
	usage.HitPidsLimit = withPidsLimit && j.group.HitPidsLimit()
	if j.tracer != nil {
		usage.DeniedSyscalls = j.tracer.names()
	}
	return usage
}
