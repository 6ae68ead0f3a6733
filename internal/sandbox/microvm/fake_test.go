package microvm

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

// No kernel lies on demand, so these guests are goroutines. All on the host's side of the channel is real.

// A fakeMachine has used one second of CPU time more whenever it is asked.
type fakeMachine struct {
	sandbox.Process
	cpu time.Duration
}

func (*fakeMachine) PauseAfter(time.Duration)         {}
func (*fakeMachine) Resume()                          {}
func (*fakeMachine) Listen() (_, _ *os.File)          { return nil, nil }
func (m *fakeMachine) process() sandbox.Process       { return m }
func (*fakeMachine) stop() bool                       { return false }
func (*fakeMachine) lastWords() string                { return "" }
func (*fakeMachine) close()                           {}
func (*fakeMachine) Threads() (none []sandbox.Thread) { return none }

func (m *fakeMachine) Usage() sandbox.Usage {
	m.cpu += time.Second
	return sandbox.Usage{CPU: m.cpu}
}

func (*fakeMachine) Dial(context.Context, int) (sandbox.Conn, error) {
	return nil, errors.ErrUnsupported
}

const homeSize = 1 << 20

var cowVolume = rootfs.Mount{Kind: rootfs.Overlay, Target: "/work"}

// A script answers one request. Its stream stays open unless it closes that.
type script func(*channel.Stream)

// says sends each line as a Reply, with as many bytes as that announces, up to a bound.
func says(lines string) script {
	return func(s *channel.Stream) {
		for line := range strings.Lines(lines) {
			var announced struct{ Size int64 }
			_ = json.Unmarshal([]byte(line), &announced)
			_, _ = s.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(line))), line...))
			_, _ = io.WriteString(s, strings.Repeat("x", int(min(max(announced.Size, 0), 2*homeSize))))
		}
	}
}

func (first script) then(second script) script {
	return func(s *channel.Stream) { first(s); second(s) }
}

func hangsUp(s *channel.Stream) { _ = s.Close() }

// repeats goes on for as long as the host listens.
func repeats(next script, pause time.Duration) script {
	return func(s *channel.Stream) {
		for {
			next(s)
			time.Sleep(pause)
			_ = s.SetReadDeadline(time.Now())
			if _, err := s.Read(make([]byte, 1<<16)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				return
			}
		}
	}
}

// fakeBox has a guest that is silent but for its scripts. A test fails if that keeps the host waiting.
func fakeBox(t *testing.T, isLasting bool, scripts map[wire.Op]script) *box {
	ours, theirs := net.Pipe()
	channel.New(theirs, func(s *channel.Stream) {
		var request wire.Request
		if wire.Receive(bufio.NewReader(s), &request) == nil && scripts[request.Op] != nil {
			scripts[request.Op](s)
		}
	})
	plan := &sandbox.Plan{Lasting: isLasting, Trace: true}
	plan.Root.Mounts = []rootfs.Mount{{Kind: rootfs.Tmpfs, Target: rootfs.Home, Size: homeSize}, cowVolume}
	b := newBox(plan, &fakeMachine{}, ours, pace{grace: 2 * tick, patience: testenv.Stretch(10 * tick), perReply: time.Millisecond})
	alarm := time.AfterFunc(testenv.Patience(), func() {
		t.Error("the host is still waiting")
		b.Kill()
	})
	t.Cleanup(func() {
		alarm.Stop()
		b.Close()
	})
	return b
}

const started = `{"More":true}` + "\n"

func mustStart(t *testing.T, b *box, program sandbox.Program) sandbox.Process {
	t.Helper()
	p, err := b.Start(t.Context(), &program)
	testenv.Check(t, err)
	return p
}
