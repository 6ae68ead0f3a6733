package catch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Forwarded catches the signals that gojail passes on to its program.
func Forwarded() (*Catcher, error) {
	signal.Ignore(unix.SIGPIPE) // a closed reader is then an error on write, not gojail's end
	signals, err := Start(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	if err != nil {
		return nil, fmt.Errorf("cannot catch signals: %w", err)
	}
	return signals, nil
}

// A Signaler is a program that has started.
type Signaler interface{ Signal(os.Signal) error }

// Forward passes signals to the program, until next returns 0 for a caller that has gone. With no program to get
// it, a signal ends whatever gojail is waiting for, such as a policy or a stalled reader.
func Forward(next func() syscall.Signal, started <-chan Signaler, cancel context.CancelCauseFunc) {
	const startingUp = 500 * time.Millisecond
	var process Signaler
	for received := next(); received != 0; received = next() {
		if process == nil {
			select {
			case process = <-started:
			case <-time.After(startingUp):
			}
		}
		if process == nil || errors.Is(process.Signal(received), os.ErrProcessDone) {
			cancel(errors.New("gojail got " + unix.SignalName(received)))
		}
	}
	cancel(errors.New("its caller has gone"))
}
