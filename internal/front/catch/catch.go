// Package catch receives signals through a pipe. os/signal does the same with two more
// threads and a round trip between them for each signal, which was measured at 9% of a start.
//
// The signals must not be given to os/signal as well.
package catch

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pipe is the descriptor to which the handler writes each signal's number.
var pipe int

func handlerAddress() uintptr

type action struct{ handler, flags, restorer, mask uintptr }

func sigaction(signal syscall.Signal, next, previous *action) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(next)),
		uintptr(unsafe.Pointer(previous)), 8, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// A Catcher holds signals until they are asked for. A process may have one.
type Catcher struct {
	caught   *os.File
	signals  []syscall.Signal
	previous []action
}

// Start catches the signals, but for a SIGHUP that is ignored, as under nohup.
func Start(signals ...syscall.Signal) (*Catcher, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	pipe = ends[1]
	c := &Catcher{os.NewFile(uintptr(ends[0]), "signals"), signals, make([]action, len(signals))}
	// Go's own action has the flags for its signal stacks, and the code that returns from a handler.
	var ours action
	if err := sigaction(syscall.SIGSEGV, nil, &ours); err != nil {
		return nil, err
	}
	ours.handler = handlerAddress()
	for i, signal := range signals {
		const ignore = 1
		err := sigaction(signal, nil, &c.previous[i])
		if err == nil && (signal != syscall.SIGHUP || c.previous[i].handler != ignore) {
			err = sigaction(signal, &ours, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Next waits for a signal.
func (c *Catcher) Next() syscall.Signal {
	var number [1]byte
	_, _ = c.caught.Read(number[:]) // neither end is ever closed
	return syscall.Signal(number[0])
}

// Stop gives the signals their earlier effect again.
func (c *Catcher) Stop() {
	for i, signal := range c.signals {
		_ = sigaction(signal, &c.previous[i], nil) // it worked in Start
	}
}
