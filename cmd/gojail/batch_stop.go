package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var errReaderGone = errors.New("nothing reads the results any more")

// shutdownLimit is how long a stalled reader can hold up a batch that was told to end.
const shutdownLimit = 10 * time.Second

func stopOnSignal(stop context.CancelCauseFunc) *atomic.Int32 {
	var received atomic.Int32
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a failed write cleans up; the signal would not
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals()...)
	go func() {
		first := (<-signals).(syscall.Signal)
		received.Store(int32(first))
		stop(errors.New("the batch got " + unix.SignalName(first)))
		time.Sleep(shutdownLimit)
		os.Exit(128 + int(first))
	}()
	return &received
}

// stopWithCaller ends the jobs when the caller has gone, without waiting for a write to fail.
// A caller whose forks may keep the pipes open after its death names itself in GOJAIL_PARENT_PID.
func stopWithCaller(stop context.CancelCauseFunc) {
	watched := []unix.PollFd{{Fd: 1}}
	var err error
	if parent, unset := strconv.Atoi(os.Getenv("GOJAIL_PARENT_PID")); unset == nil {
		var pidfd int
		pidfd, err = unix.PidfdOpen(parent, 0)
		watched = append(watched, unix.PollFd{Fd: int32(pidfd), Events: unix.POLLIN})
	}
	for ready := 0; ready <= 0 && err != unix.ESRCH; {
		ready, err = unix.Poll(watched, -1)
		if err != nil && err != unix.EINTR {
			return
		}
	}
	stop(errReaderGone)
	time.Sleep(shutdownLimit)
	os.Exit(128 + int(syscall.SIGPIPE))
}
