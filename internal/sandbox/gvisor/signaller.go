package gvisor

import (
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/walls"
)

const signalLimit = time.Second

func (b *box) Signal(signal syscall.Signal) error {
	target := b.guest.pid
	if signal == unix.SIGINT {
		target = -target
	}
	return b.kill(target, signal)
}

func (b *box) Resume() {
	const everyone = -1                // init too
	_ = b.kill(everyone, unix.SIGCONT) // it may be gone
}

func (b *box) PauseAfter(d time.Duration) {
	s := script.New()
	walls.SetTimer(s, b.guest.walls.Deadline, d)
	_ = b.askSignaller(s) // it may be gone
}

// kill takes a negative pid for a process group.
func (b *box) kill(pid int, signal syscall.Signal) error {
	s := script.New()
	s.Call(unix.SYS_KILL, pid, int(signal)).Tolerate = 1<<unix.ESRCH | 1<<unix.EINVAL
	return b.askSignaller(s)
}

// askSignaller waits until the script has been executed: an interrupt that is still on its
// way when a session's step ends would hit the next one.
func (b *box) askSignaller(s *script.Script) error {
	if b.isOver.Load() || b.guest.pid == 0 {
		return os.ErrProcessDone
	}
	script.Write(s, pid1.Control, ".")
	s.Call(pid1.Next)
	b.signaling.Lock()
	defer b.signaling.Unlock()
	signaller := b.guest.signaller
	signaller.Script = s
	if err := signaller.Send(); err != nil {
		return os.ErrProcessDone
	}
	_ = signaller.File.SetReadDeadline(time.Now().Add(signalLimit))
	b.undelivered++
	answered, _ := io.ReadFull(signaller.File, make([]byte, b.undelivered))
	b.undelivered -= answered
	return nil
}
