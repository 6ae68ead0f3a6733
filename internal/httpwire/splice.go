package httpwire

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// Linger is how long a peer's last words are awaited once its connection is known to be ending.
const Linger = time.Second

// Stream is a connection whose sending half can be closed alone.
type Stream interface {
	io.ReadWriter
	CloseWrite() error
	SetReadDeadline(time.Time) error
}

// Events returns what poll says of a socket right now: POLLIN if there is input or its end to read,
// and POLLHUP if it is closed in both directions.
func Events(fd uintptr) int16 {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(polled, 0); err != unix.EINTR {
			return polled[0].Revents
		}
	}
}

// Splice copies each stream to the other, passing on a half close, until both have ended or one fails.
func Splice(a, b Stream) {
	pump := func(to, from Stream) {
		if _, err := io.Copy(to, from); err != nil {
			_ = to.SetReadDeadline(time.Now().Add(Linger))
		}
		_ = to.CloseWrite()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pump(a, b)
	}()
	pump(b, a)
	<-done
}
