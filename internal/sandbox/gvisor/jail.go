package gvisor

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sysfile"
)

const (
	bootLimit     = time.Minute
	checkInterval = 10 * time.Millisecond
	// The guest's init keeps the deadline, and the supervisor steps in if it is late.
	deadlineGrace = 50 * time.Millisecond
)

// A jail implements sandbox.Jail.
type jail struct {
	backend *Backend
	plan    *sandbox.Plan
	streams []int // kept until Launch, which may have to boot again
	guest   *guest
	handles sandbox.Handles

	limits   sandbox.Limits
	launched time.Time
	started  pid1.Report
	bootCPU  time.Duration

	signaling   sync.Mutex
	undelivered int // scripts that the signaller has yet to answer for
	over        atomic.Bool
}

func (j *jail) keep(streams sandbox.Streams) error {
	for _, fd := range [...]int{streams.Stdin, streams.Stdout, streams.Stderr, streams.Channel} {
		if fd < 0 {
			continue
		}
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return &sandbox.StepError{Step: "keep the streams", Err: err}
		}
		j.streams = append(j.streams, own)
		// gVisor takes their owner for a stranger, and would not open /dev/stdout.
		var fs unix.Statfs_t
		if unix.Fstatfs(own, &fs) == nil && fs.Type == unix.PIPEFS_MAGIC {
			_ = unix.Fchmod(own, 0o666)
		}
	}
	return nil
}

func (j *jail) release() {
	sysfile.Close(j.streams...)
	j.streams = nil
}

func (j *jail) Handles() *sandbox.Handles { return &j.handles }

func (j *jail) Ready(ctx context.Context) error {
	// Late, since a booting gVisor stops processes of its own on purpose.
	defer time.AfterFunc(10*sandbox.Stalled, j.guest.shell.Resume).Stop()
	return j.setUp(ctx, j.guest.awaitReady)
}

func (j *jail) Launch(ctx context.Context, program *sandbox.Program) error {
	defer j.release()
	j.limits = program.Limits
	if shellLimits(j.limits) != shellLimits(j.plan.Limits) { // a running shell's are fixed
		tighter, err := j.backend.boot(ctx, j.plan, j.limits, j.streams)
		if err != nil {
			return err
		}
		j.guest.close()
		j.guest = tighter
	}
	g := j.guest
	if g.pid != 0 { // it has been waiting, and someone may have stopped it
		defer time.AfterFunc(sandbox.Stalled, g.shell.Resume).Stop()
	}
	j.handles = *g.shell.Handles()
	j.handles.Scratch = j.handles.Scratch[:len(j.plan.Root.Scratch())]
	j.handles.Pids = "fallback" // gVisor's RLIMIT_NPROC; a cgroup sees only gVisor's threads
	return j.setUp(ctx, func() (err error) {
		if err = g.awaitReady(); err != nil {
			return err
		}
		j.bootCPU = g.shell.Usage().CPU
		writeLaunch(g.script, program, g.deadline)
		if err = g.control.send(g.script.Flush()); err == nil {
			j.started, err = g.expect(pid1.Started)
		}
		j.launched = time.Now()
		return err
	})
}

// setUp runs an exchange with the guest's init that ctx can interrupt.
func (j *jail) setUp(ctx context.Context, exchange func() error) error {
	control := j.guest.control
	_ = control.SetDeadline(time.Now().Add(bootLimit))
	undisturbed := context.AfterFunc(ctx, func() { _ = control.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !undisturbed() {
		return context.Cause(ctx)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errors.New("it was not ready within a minute")
	} else if !errors.Is(err, sandbox.ErrLost) {
		return err
	} else if err = j.guest.explainLoss(); errors.Is(err, sandbox.ErrOutOfMemory) {
		return err
	}
	return &sandbox.StepError{Step: "start gVisor", Err: err}
}

func (j *jail) Wait() sandbox.Outcome {
	g := j.guest
	report, err := j.watch()
	j.over.Store(true)
	outcome := sandbox.Outcome{End: sandbox.Finished, Status: syscall.WaitStatus(report.Value), Wall: time.Since(j.launched)}
	if errors.Is(err, sandbox.ErrLost) {
		err = g.explainLoss()
	}
	switch shell := g.stop(sandbox.Failed); {
	case shell.End == sandbox.OutOfMemory:
		outcome.End = shell.End
	case err == nil:
		elapsed := unix.Timespec{Sec: report.Time[0] - j.started.Time[0], Nsec: report.Time[1] - j.started.Time[1]}
		if outcome.Wall = time.Duration(elapsed.Nano()); report.Kind == pid1.Expired {
			outcome.End = sandbox.Timeout
		}
	case shell.End == sandbox.Finished || shell.End == sandbox.Failed: // gVisor's end is not the program's
		outcome.End, outcome.Err = sandbox.Failed, err
	default:
		outcome.End = shell.End
	}
	outcome.Usage = j.Usage()
	return outcome
}

// watch waits for init's last report, and enforces the limits on time.
func (j *jail) watch() (pid1.Report, error) {
	for {
		var next time.Time
		if j.limits.Timeout > 0 {
			next = j.launched.Add(j.limits.Timeout).Add(deadlineGrace)
		}
		late := !next.IsZero() && !time.Now().Before(next)
		if late || j.limits.CPUTime > 0 {
			next = time.Now().Add(checkInterval)
		}
		_ = j.guest.control.SetReadDeadline(next)
		report, err := j.guest.next()
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return report, err
		case j.limits.CPUTime > 0 && j.Usage().CPU >= j.limits.CPUTime:
			j.Kill(sandbox.CPULimit)
		case late:
			j.Kill(sandbox.Timeout)
		}
	}
}

func (j *jail) Kill(end sandbox.End) { j.guest.shell.Kill(end) }

// Usage counts what gVisor does for the program, but not the time that it took to boot.
func (j *jail) Usage() sandbox.Usage {
	shell := j.guest.shell.Usage()
	return sandbox.Usage{CPU: max(shell.CPU-j.bootCPU, 0), PeakMemory: shell.PeakMemory, OutOfMemory: shell.OutOfMemory}
}

func (j *jail) Close() {
	j.release()
	if j.guest != nil {
		j.guest.close()
	}
	j.handles.Scratch = nil
}
