package namespaces

import (
	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/seccomp"
)

// These are init's own walls, which the processes that it forks later inherit.

// confineInit ends with the Built report, and returns a signalfd for Reap.
func (b *box) confineInit(handles ...control.Handle) (children script.FD) {
	s := b.first.control.Script
	s.Step("watch the program", "")
	// The program has init's uid, and could otherwise open its memory and control socket.
	s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	children = s.Open(unix.SYS_SIGNALFD4, -1, s.Words(pid1.ReapSignals), 8, unix.SFD_NONBLOCK)
	self := s.Open(unix.SYS_PIDFD_OPEN, 1, 0)
	walls.SetCapabilities(s, unix.CapUserData{})
	s.Step(sandbox.StepLoadFilter, "of init")
	s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, walls.FilterProgram(s, b.initFilter()))
	b.first.control.Report(pid1.Built, append(handles, b.into(&b.initFD, self))...)
	return children
}

// initFilter is also that of what init forks later, and so has to allow all that this does.
func (b *box) initFilter() []unix.SockFilter {
	switch {
	case b.plan.Nesting != nil:
		return b.plan.Nesting.Program()
	case b.plan.Lasting && b.plan.Profile: // which may deny what init needs, and allow anything
		return []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}
	case b.plan.Lasting && b.plan.Trace: // whose filter refuses a further listener, and each step needs its own
		return append([]unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SECCOMP, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}, b.plan.Filter.Program()...)
	case b.plan.Lasting:
		return b.plan.Filter.Program()
	}
	calls := []string{"read", "write", "ppoll", "wait4", "kill", "sendmsg", "close_range", "clock_gettime",
		"getrusage", "exit_group"}
	if b.plan.Dials {
		calls = append(calls, "recvmsg", "socket", "close")
	}
	return seccomp.Only(calls...)
}

func createCgroupNamespace(s *script.Script) {
	s.Step("create the cgroup namespace", "")
	s.Call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
}

// rootCgroupsAtSession has init take the cgroup namespace of a first process that was born in the session's
// cgroup. On v2 that lies beside the caller's, so the path of a step's would start with "/..", and lead to no sizes.
func (b *box) rootCgroupsAtSession() (inFirst func(), inInit func(first script.FD)) {
	if b.session == nil || !b.first.isBornInGroup {
		return func() {}, func(script.FD) {}
	}
	s := b.first.control.Script
	made, making := s.Pipe() // each ends when the other process closes it, or dies
	taken, taking := s.Pipe()
	inFirst = func() {
		createCgroupNamespace(s)
		s.Close(making, taking)
		s.Call(unix.SYS_READ, taken, s.Words(0), 1) // init could not enter once this has changed its user
		s.Close(made, taken)
	}
	return inFirst, func(first script.FD) {
		s.Close(making)
		s.Call(unix.SYS_READ, made, s.Words(0), 1)
		s.Try(unix.EPERM, unix.SYS_SETNS, first, unix.CLONE_NEWCGROUP) // it has one of its own
		s.Close(made, taken, taking)
	}
}
