package gvisor

import (
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
)

const signalLimit = time.Second

func (j *jail) Signal(signal syscall.Signal) error {
	target := j.guest.pid
	if signal == unix.SIGINT {
		target = -target
	}
	return j.kill(target, signal)
}

func (j *jail) Resume() {
	const everyone = -1                // init too
	_ = j.kill(everyone, unix.SIGCONT) // it may be gone
}

func (j *jail) PauseAfter(d time.Duration) {
	s := script.New()
	sandbox.WriteTimer(s, j.guest.deadline, d)
	_ = j.askSignaller(s) // it may be gone
}

// kill takes a negative pid for a process group.
func (j *jail) kill(pid int, signal syscall.Signal) error {
	s := script.New()
	s.Call(unix.SYS_KILL, pid, int(signal)).Tolerate = 1<<unix.ESRCH | 1<<unix.EINVAL
	return j.askSignaller(s)
}

// askSignaller waits until the script has been executed: an interrupt that is still on its
// way when a session's step ends would hit the next one.
func (j *jail) askSignaller(s *script.Script) error {
	if j.over.Load() || j.guest.pid == 0 {
		return os.ErrProcessDone
	}
	script.Write(s, pid1.Control, ".")
	s.Call(pid1.Next)
	j.signaling.Lock()
	defer j.signaling.Unlock()
	if j.guest.signaller.send(s.Flush()) != nil {
		return os.ErrProcessDone
	}
	_ = j.guest.signaller.SetReadDeadline(time.Now().Add(signalLimit))
	j.undelivered++
	answered, _ := io.ReadFull(j.guest.signaller, make([]byte, j.undelivered))
	j.undelivered -= answered
	return nil
}
