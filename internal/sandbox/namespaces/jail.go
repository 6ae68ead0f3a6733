package namespaces

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// setUpLimit bounds the wait for a step that hangs, as on a dead network filesystem.
const setUpLimit = time.Minute

// A jail implements sandbox.Jail.
type jail struct {
	plan        *sandbox.Plan
	nested      bool
	hasChannel  bool
	bornInGroup bool
	failure     error // of its beginning

	script                 *script.Script
	handed                 []script.FD // what is sent with Ready
	deadline, initConfined script.FD

	control control
	group   *cgroup.Group
	handles sandbox.Handles
	initPid int // if init is our child
	procFD  int // the jail's /proc, where no cgroup counts for us
	timerFD int // init's, if the plan Pauses
	limits  sandbox.Limits
	heard   uint32 // the latest kind of report, but for Tracing
	started int64  // CLOCK_MONOTONIC

	samples, anonymousFiles int64 // see fallback.go

	mutex             sync.Mutex // for the rest, which Signal, Kill and Usage use during Wait
	initFD, programFD int        // pidfds
	killedFor         sandbox.End
	sampled           sandbox.Usage
	tracer            *tracer
}

func newJail(plan *sandbox.Plan) *jail {
	return &jail{plan: plan, script: script.New(), group: &cgroup.Group{}, initFD: -1, programFD: -1, procFD: -1, timerFD: -1}
}

func (j *jail) Handles() *sandbox.Handles { return &j.handles }

func (j *jail) Ready(ctx context.Context) error {
	defer time.AfterFunc(sandbox.Stalled, j.Resume).Stop()
	return j.setUp(ctx, func() error { return j.await(pid1.Ready) })
}

func (j *jail) Launch(ctx context.Context, program *sandbox.Program) error {
	j.limits = program.Limits
	if err := j.group.Tighten(groupLimits(program.Limits)); err != nil {
		return &sandbox.StepError{Step: "set the limits", Err: err}
	}
	j.writeLaunch(program)
	if j.heard == pid1.Ready { // it has been waiting, and someone may have stopped it
		defer time.AfterFunc(sandbox.Stalled, j.Resume).Stop()
	}
	return j.setUp(ctx, func() error {
		if err := j.sendScript(); err != nil {
			return err
		}
		return j.await(pid1.Started)
	})
}

// setUp runs an exchange with init that ctx can interrupt.
func (j *jail) setUp(ctx context.Context, exchange func() error) error {
	_ = j.control.file.SetDeadline(time.Now().Add(setUpLimit))
	stop := context.AfterFunc(ctx, func() { _ = j.control.file.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	switch {
	case !stop():
		return context.Cause(ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &sandbox.StepError{Step: "set up the jail", Err: errors.New("init did not finish within a minute")}
	}
	return j.explain(err)
}

func (j *jail) await(kind uint32) (err error) {
	for j.heard < kind && err == nil {
		_, err = j.next()
	}
	return err
}

// explain replaces a broken conversation with the reason that init or the kernel gives for it.
func (j *jail) explain(err error) error {
	if !errors.Is(err, sandbox.ErrLost) {
		return err
	}
	for err = nil; err == nil; {
		_, err = j.next()
	}
	if !errors.Is(err, sandbox.ErrLost) {
		return err
	}
	if j.group.OOMKilled() {
		return sandbox.ErrOutOfMemory
	}
	return &sandbox.StepError{Step: "set up the jail", Err: err}
}

// next takes in one report. A Failed one is returned as an error.
func (j *jail) next() (pid1.Report, error) {
	report, fds, err := j.control.receive()
	if err != nil {
		return report, err
	}
	switch report.Kind {
	case pid1.Failed:
		action, object := j.script.StepName(report.Step)
		var cause error = syscall.Errno(report.Value)
		if report.Value == 0 {
			cause = errors.New("it did not fit, or the kernel gave an unexpected answer")
		} else if report.Step == 0 && cause == syscall.EPROTO { //nolint:errorlint // not wrapped
			cause = errors.New("the Executable is another version of gojail than this program was built with")
		}
		return report, &sandbox.StepError{Step: action, Object: object, Err: cause}
	case pid1.Tracing:
		j.mutex.Lock()
		defer j.mutex.Unlock()
		j.tracer = startTracer(fds[0], j.plan.Filter)
		return report, nil
	case pid1.Forked:
		j.mutex.Lock()
		defer j.mutex.Unlock()
		sysfile.Close(j.initFD)
		j.initFD, j.programFD = fds[0], fds[1]
	case pid1.Ready:
		j.takeHandles(fds)
	case pid1.Started:
		j.started = nanoseconds(report.Time)
	case pid1.Exited:
		if j.heard < pid1.Started { // killed before it became the program
			return report, sandbox.ErrLost
		}
	}
	j.heard = report.Kind
	return report, nil
}

// takeHandles undoes the order in which walls.go hands descriptors over.
func (j *jail) takeHandles(fds []int) {
	last := func() (fd int) {
		fd, fds = fds[len(fds)-1], fds[:len(fds)-1]
		return fd
	}
	if j.plan.Pauses {
		j.timerFD = last()
	}
	if j.watchesProc() {
		j.procFD = last()
	}
	if j.plan.Terminal > 0 {
		j.handles.Terminal = os.NewFile(uintptr(last()), "the jail's terminal")
	}
	if j.plan.ProxyPort != 0 {
		j.handles.ProcNet = os.NewFile(uintptr(last()), "the jail's /proc/net")
		j.handles.Listener = os.NewFile(uintptr(last()), "the jail's proxy port")
	}
	j.handles.Scratch = fds
}

func (j *jail) Signal(signal syscall.Signal) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if signal == unix.SIGINT && signalGroup(j.programFD, signal) == nil {
		return nil
	}
	err := unix.PidfdSendSignal(j.programFD, signal, nil, 0)
	if err == unix.ESRCH || err == unix.EBADF {
		return os.ErrProcessDone
	}
	return err
}

// signalGroup signals the process group that a pidfd's process leads.
func signalGroup(pidfd int, signal syscall.Signal) error {
	const toProcessGroup = 4 // PIDFD_SIGNAL_PROCESS_GROUP, since Linux 6.9
	err := unix.PidfdSendSignal(pidfd, signal, nil, toProcessGroup)
	if err != unix.EINVAL {
		return err
	}
	info, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/fdinfo/"+strconv.Itoa(pidfd))
	if pid := int(sysfile.Number(info, "Pid:")); pid > 1 { // -1 once the process is gone
		return unix.Kill(-pid, signal)
	}
	return unix.ESRCH
}

func (j *jail) PauseAfter(d time.Duration) {
	_ = unix.TimerfdSettime(j.timerFD, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) // d is valid
}

// Resume leaves the rest to init, which alone can name every process.
func (j *jail) Resume() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, pidfd := range [...]int{j.initFD, j.programFD} {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGCONT, nil, 0) // it may be gone
	}
}

func (j *jail) Kill(end sandbox.End) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.killedFor != 0 || j.initFD < 0 {
		return
	}
	j.killedFor = end
	_ = unix.PidfdSendSignal(j.initFD, unix.SIGKILL, nil, 0)
	if j.limits.CPUs < 1 {
		j.group.Unthrottle()
	}
}

// awaitInit returns once init, and with it every process of the jail, has exited.
func (j *jail) awaitInit() {
	for j.initFD >= 0 {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(j.initFD), Events: unix.POLLIN}}, -1); err != unix.EINTR {
			return
		}
	}
}

func (j *jail) Close() {
	emptied := j.heard >= pid1.Exited
	if !emptied {
		j.Kill(sandbox.Canceled)
	}
	if j.control.close(); !emptied {
		j.awaitInit()
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.group.Remove() // while init is still taking its namespaces down
	sysfile.Close(j.handles.Scratch...)
	sysfile.Close(j.initFD, j.programFD, j.procFD, j.timerFD)
	j.handles.Scratch, j.initFD, j.programFD, j.procFD, j.timerFD = nil, -1, -1, -1, -1
	if j.initPid != 0 {
		reap(j.initPid)
		j.initPid = 0
	}
}
