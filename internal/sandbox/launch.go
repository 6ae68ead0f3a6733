package sandbox

import (
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/rootfs"
)

// WriteStart writes what the program's process does behind every wall, short of execve.
// deadline is the timerfd that init watches, which makes the timeout hold even while the
// supervisor is stopped.
func (p *Program) WriteStart(s *script.Script, deadline script.FD) {
	made := map[string]bool{rootfs.Home: true}
	var makeDirs func(dir string)
	makeDirs = func(dir string) {
		if !made[dir] {
			made[dir] = true
			makeDirs(path.Dir(dir))
			s.Try(unix.EEXIST, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, 0o755)
		}
	}
	for _, file := range p.Files {
		s.Step("write", file.Path)
		makeDirs(path.Dir(file.Path))
		script.WriteFile(s, file.Path, unix.O_CREAT|unix.O_EXCL, 0o644, file.Content)
	}
	s.Step("enter the working directory", p.Dir)
	s.Call(unix.SYS_CHDIR, p.Dir)
	s.Step("report to the supervisor", "")
	s.Report(pid1.Started)
	s.Step("set the deadline", "") // after the report, which Expired must not overtake
	WriteTimer(s, deadline, p.Limits.Timeout)
}

// WriteTimer sets a timerfd to fire once, or never if after is 0.
func WriteTimer(s *script.Script, timer script.FD, after time.Duration) {
	length := unix.NsecToTimespec(int64(after))
	s.Call(unix.SYS_TIMERFD_SETTIME, timer, 0, s.Words(0, 0, length.Sec, length.Nsec), 0)
}

// WriteReap writes init's last operation. children is a signalfd for pid1.ReapSignals.
func (p *Plan) WriteReap(s *script.Script, children, deadline script.FD) {
	onlyStops := 0
	if p.Pauses {
		onlyStops = 1
	}
	s.Call(pid1.Reap, children, deadline, onlyStops)
}

// WriteExec tries each of the program's paths in turn, as a shell would.
func (p *Program) WriteExec(s *script.Script) {
	s.Step(StepExecute, p.Args[0])
	args, env := s.Strings(p.Args), s.Strings(p.Env)
	for i, candidate := range p.Paths {
		if op := s.Call(unix.SYS_EXECVE, candidate, args, env); i < len(p.Paths)-1 {
			op.Tolerate = 1<<unix.ENOENT | 1<<unix.ENOTDIR | 1<<unix.EACCES
		}
	}
}
