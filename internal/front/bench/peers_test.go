package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func testSession(t *testing.T, command ...string) *session {
	s := &session{Options: Options{Command: command}, dir: t.TempDir()}
	t.Cleanup(func() {
		for _, undo := range s.undo {
			testenv.Check(t, undo())
		}
	})
	return s
}

func eachPeer(t *testing.T, test func(t *testing.T, p peer)) {
	for _, p := range peers() {
		if p.name == "gvisor" { // gojail's own
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			if _, err := findProgram(p.program); err != nil {
				t.Skip(err) // nsjail is in no distribution, so CI may lack it too
			}
			t.Parallel()
			test(t, p)
		})
	}
}

// A peer that quietly enforced less than the report says would look faster than it is.
func TestPeersEnforceWhatTheReportSays(t *testing.T) {
	eachPeer(t, func(t *testing.T, p peer) {
		s := testSession(t, systemProgram("true"))
		c, err := s.enter(t.Context(), p)
		if err != nil {
			testenv.Missing(t, p.name+" to work for this user: "+err.Error())
		}
		holds := func(script string) bool { return c.try(t.Context(), []string{"/bin/sh", "-c", script}) == nil }
		if !holds("[ $$ -lt 10 ] && [ ! -e /home ] && : >/tmp/file") {
			t.Error("it shares the host's processes or root, or has no /tmp")
		}
		filtered := holds("grep -q '^Seccomp:.2' /proc/self/status")
		if strings.Contains(c.enforces, "denylist") && !filtered {
			t.Errorf("it has no filter, but says %q", c.enforces)
		}
		if strings.Contains(c.enforces, "memory") && (!holds("dd if=/dev/zero of=/dev/null bs=1M count=1") || holds("dd if=/dev/zero of=/dev/null bs=300M count=1")) {
			t.Errorf("it has no limit of 256 MiB, but says %q", c.enforces)
		}
	})
}

func TestAnInterruptedPeerLeavesNothing(t *testing.T) {
	testenv.Heavy(t)
	eachPeer(t, func(t *testing.T, p peer) {
		s := testSession(t, systemProgram("true"))
		c, err := s.enter(t.Context(), p)
		if err != nil {
			testenv.Missing(t, p.name+" to work for this user: "+err.Error())
		}
		argv, err := c.wrap([]string{"/bin/sh", "-c", "trap '' TERM; echo up; sleep 50"})
		testenv.Check(t, err)
		hear, stdout, err := os.Pipe()
		testenv.Check(t, err)
		defer closeAll(hear, stdout)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		_, err = process{argv: argv, stdout: stdout, started: func(int) {
			stdout.Close()
			_, _ = hear.Read(make([]byte, 3))
			interrupt()
		}}.run(ctx)
		if err == nil {
			t.Error("an interrupted run counts")
		}
		for _, undo := range s.undo {
			testenv.Check(t, undo())
		}
		testenv.Check(t, hear.SetReadDeadline(time.Now().Add(testenv.Patience())))
		if _, err := hear.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the program lives on")
		}
		if left, _ := filepath.Glob(s.dir + "/*/state/*"); left != nil {
			t.Errorf("the runtime still knows %v", left)
		}
	})
}

func TestMemoryIsTheSandboxsAndNotThePrograms(t *testing.T) {
	wrapper := contender{wrap: after([]string{"/bin/sh", "-c", `("$0"; exit); exit`})}
	memory, err := wrapper.weigh(t.Context())
	testenv.Check(t, err)
	if memory.Processes != 2 || memory.ProportionalBytes <= 0 || memory.PeakBytes < memory.ProportionalBytes {
		t.Errorf("a shell, its subshell and cat: %+v", memory)
	}
}
