package pid1_test

import (
	"bytes"
	"errors"
	"go/build"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/testenv"
)

// With any import, an embedder's packages could initialise first, and so run in the jail.
func TestImportsNothing(t *testing.T) {
	own, err := build.ImportDir(".", 0)
	if testenv.Check(t, err); !slices.Equal(own.Imports, []string{"unsafe"}) {
		t.Errorf("it imports %v", own.Imports)
	}
}

func TestTakesOverOnlyAsANamedProcessOne(t *testing.T) {
	for name, flags := range map[string]uintptr{pid1.Name: 0, pid1.Name + "x": newProcessOne, pid1.Name[:6]: newProcessOne} {
		command := exec.Command("/proc/self/exe", "-test.list=TestImportsNothing")
		command.Args[0], command.SysProcAttr = name, &syscall.SysProcAttr{Cloneflags: flags}
		if output, err := command.Output(); err != nil || string(output) != "TestImportsNothing\n" {
			t.Errorf("as %s: %q, %v", name, output, err)
		}
	}
}

const newProcessOne = unix.CLONE_NEWUSER | unix.CLONE_NEWPID

type process struct {
	*exec.Cmd
	control *os.File
}

// start has this binary execute what write adds to a script.
func start(t *testing.T, write func(s *script.Script)) process {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	testenv.Check(t, err)
	testenv.Check(t, unix.SetNonblock(pair[0], true))
	p, theirs := process{exec.CommandContext(t.Context(), "/proc/self/exe"), os.NewFile(uintptr(pair[0]), "ours")}, os.NewFile(uintptr(pair[1]), "theirs")
	defer theirs.Close()
	p.Args, p.ExtraFiles, p.SysProcAttr = []string{pid1.Name}, []*os.File{theirs}, &syscall.SysProcAttr{Cloneflags: newProcessOne}
	testenv.Check(t, p.Start())
	t.Cleanup(func() { p.control.Close(); _ = p.Wait() })
	testenv.Check(t, p.control.SetDeadline(time.Now().Add(testenv.Patience())))
	s := script.New()
	s.CloseAllBut()
	write(s)
	_, err = p.control.Write(bytes.Join(s.Flush(), nil))
	testenv.Check(t, err)
	return p
}

// reports returns all that init says until it exits.
func (p process) reports(t *testing.T) (all []pid1.Report) {
	for {
		report := make([]pid1.Report, 1)
		if _, err := io.ReadFull(p.control, script.Bytes(report...)); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, report...)
	}
}

func TestStopsAtTheFirstFailure(t *testing.T) {
	for name, c := range map[string]struct {
		write func(s *script.Script)
		errno unix.Errno
	}{
		"error":             {func(s *script.Script) { s.Call(unix.SYS_CHDIR, "/no/such") }, unix.ENOENT},
		"another error":     {func(s *script.Script) { s.Try(unix.EEXIST, unix.SYS_CHDIR, "/no/such") }, unix.ENOENT},
		"high error number": {func(s *script.Script) { s.Try(unix.ENOSYS-32, 1000) }, unix.ENOSYS},
		"unexpected result": {func(s *script.Script) { s.Call(unix.SYS_GETPID).Want = 2 }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, func(s *script.Script) {
				s.Step("be tolerated", "")
				s.Try(unix.ENOENT, unix.SYS_CHDIR, "/no/such")
				s.Step("fail", "")
				c.write(s)
				s.Report(pid1.Started)
			})
			if got, want := p.reports(t), []pid1.Report{{Kind: pid1.Failed, Step: 2, Value: int64(c.errno)}}; !slices.Equal(got, want) {
				t.Errorf("got %+v", got)
			}
			if p.Wait() == nil {
				t.Error("init exited with 0")
			}
		})
	}
}

// supervise writes a script whose program does what program writes.
func supervise(timeout time.Duration, program func(s *script.Script)) func(s *script.Script) {
	return func(s *script.Script) {
		timer, length := s.Open(unix.SYS_TIMERFD_CREATE, unix.CLOCK_MONOTONIC, 0), unix.NsecToTimespec(int64(timeout))
		s.Call(unix.SYS_TIMERFD_SETTIME, timer, 0, s.Words(0, 0, length.Sec, length.Nsec), 0)
		s.Fork(func() { program(s) }, func(script.FD) {
			s.Call(pid1.Reap, s.Open(unix.SYS_SIGNALFD4, -1, s.Words(1<<(unix.SIGCHLD-1)), 8, unix.SFD_NONBLOCK), timer)
		})
	}
}

func sleep(s *script.Script) {
	s.Call(unix.SYS_NANOSLEEP, s.Words(int(2*testenv.Patience().Seconds()), 0), 0)
}

func TestReportsTheProgramsEnd(t *testing.T) {
	got := start(t, supervise(0, func(s *script.Script) { s.Call(unix.SYS_EXIT_GROUP, 7) })).reports(t)
	if len(got) != 1 || got[0].Kind != pid1.Exited || syscall.WaitStatus(got[0].Value).ExitStatus() != 7 || got[0].MaxRSSKiB == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestKeepsTheDeadline(t *testing.T) {
	if got := start(t, supervise(time.Millisecond, sleep)).reports(t); len(got) != 1 || got[0].Kind != pid1.Expired {
		t.Errorf("got %+v", got)
	}
}

func TestExitsWhenTheSupervisorIsGone(t *testing.T) {
	for name, write := range map[string]func(s *script.Script){"between scripts": func(s *script.Script) { s.Call(pid1.Next) }, "while the program runs": supervise(0, sleep)} {
		p := start(t, write)
		p.control.Close()
		if _ = p.Wait(); p.ProcessState.ExitCode() != 125 {
			t.Errorf("%s: %v", name, p.ProcessState)
		}
	}
}
