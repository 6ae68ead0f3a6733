package namespaces

import (
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sysfile"
)

func (p *process) Signal(signal syscall.Signal) error {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	if signal == unix.SIGINT && p.part != 0 {
		defer p.signalMarked(signal)
	} else if signal == unix.SIGINT && signalGroup(p.pidfd, signal) == nil {
		return nil
	}
	err := unix.PidfdSendSignal(p.pidfd, signal, nil, 0)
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

func (p *process) Kill(end sandbox.End) {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	p.kill(end)
}

func (p *process) kill(end sandbox.End) {
	if p.killedFor != 0 || p.isClosed {
		return
	}
	p.killedFor, p.killedAt = end, time.Now()
	switch {
	case p.box.session == nil:
		_ = unix.PidfdSendSignal(p.box.initFD, unix.SIGKILL, nil, 0)
	case p.group.Has(cgroup.Pids) && p.part == 0:
		_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0)
		p.group.Kill()
	default:
		_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0)
		p.killMarked()
	}
	if p.limits.CPUs < 1 && p.part == 0 {
		p.group.Unthrottle()
	}
}
