package pyhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

// The real interpreters are tested in their jails, by package jail. Here one has gone wrong.

// interpreterSaying returns a channel on which text, and then nothing more, arrives.
func interpreterSaying(t *testing.T, text string) (ours, theirs *os.File) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	testenv.Check(t, err)
	ours, theirs = os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
	if text != "" {
		var saying sync.WaitGroup
		t.Cleanup(func() { _ = ours.Close(); saying.Wait() })
		saying.Go(func() { // it may be more than a socket holds, or than is ever read
			_, _ = theirs.WriteString(text)
			_ = unix.Shutdown(pair[1], unix.SHUT_WR)
		})
	}
	return ours, theirs
}

func TestAwaitReadyTellsFailuresApart(t *testing.T) {
	for said, want := range map[string]string{
		"error no such module\n":   "pyhost.PreloadError no such module",
		"cold shared memory\n":     "errorString shared memory",
		"ready":                    ErrGone.Error(),
		strings.Repeat("x", 5<<20): "too long",
	} {
		channel, _ := interpreterSaying(t, said)
		if _, err := AwaitReady(t.Context(), channel); !strings.Contains(fmt.Sprintf("%T %[1]v", err), want) {
			t.Errorf("%.30q: want %q, got %T %[3]v", said, want, err)
		}
	}
}

func TestAwaitReadyEndsWithItsContext(t *testing.T) {
	channel, _ := interpreterSaying(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, err := AwaitReady(ctx, channel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestForkNoticesADeadTemplate(t *testing.T) {
	ours, theirs := interpreterSaying(t, "ready\n")
	channel, err := AwaitReady(t.Context(), ours)
	testenv.Check(t, err)
	testenv.Check(t, channel.Fork(0, 0, 0, false))
	theirs.Close()
	if err := channel.Fork(0, 0, 0, false); !errors.Is(err, ErrGone) {
		t.Errorf("got %v", err)
	}
}

const maxValue = 100

func replyTo(t *testing.T, said string) (Reply, error) {
	t.Helper()
	ours, _ := interpreterSaying(t, "ready\n"+said)
	channel, err := AwaitReady(t.Context(), ours)
	testenv.Check(t, err)
	return channel.Run(Step{Number: 7, MaxValue: maxValue})
}

var badReplies = []string{
	"", "\n", "null\n", `{"step": 7}`, `{"step": 6}` + "\n", `{"step": 7, "exit_code": 256}` + "\n", `{"step": 7, "exit_code": -1}` + "\n",
	`{"step": 7, "value_bytes": 101}` + "\n" + strings.Repeat("x", 101), `{"step": 7, "value_bytes": -1}` + "\n",
	`{"step": 7, "value_bytes": 2}` + "\nx", strings.Repeat(" ", 300) + `{"step": 7}` + "\n",
}

func TestRunAcceptsOnlyAReplyToItsStep(t *testing.T) {
	longest := `{"step": 7, "exit_code": 255, "value_bytes": 100}` + "\n" + strings.Repeat("🐍", maxValue/4)
	if reply, err := replyTo(t, longest); err != nil || reply != (Reply{7, 255, maxValue, strings.Repeat("🐍", maxValue/4)}) {
		t.Errorf("got %+v, %v", reply, err)
	}
	for _, said := range badReplies {
		if reply, err := replyTo(t, said); err == nil {
			t.Errorf("%.40q was taken for %+v", said, reply)
		}
	}
}

func FuzzReply(f *testing.F) {
	for _, said := range append(badReplies, `{"step": 7, "value_bytes": 1}`+"\n1") {
		f.Add(said)
	}
	f.Fuzz(func(t *testing.T, said string) {
		const fitsInTheSocket = 32 << 10
		if reply, err := replyTo(t, said[:min(len(said), fitsInTheSocket)]); err == nil && (reply.Number != 7 || len(reply.Value) > maxValue) {
			t.Errorf("%q was taken for %+v", said, reply)
		}
	})
}
