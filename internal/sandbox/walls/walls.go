// Package walls is the one list of what confines a process, whichever back end it has and whoever
// forked it. A back end puts the process in its box; then come Confine and Launch.
package walls

import (
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// A Process is one whose scripts are being written.
type Process struct {
	Control  *control.Conn
	Plan     *sandbox.Plan
	Deadline script.FD // the timerfd that init watches, unless it Pauses

	Stack *sandbox.Ulimit // zero keeps what the process has

	// Entered says that the process has come from a box of ours into a new user namespace. So it has
	// none of the caller's limits, and every capability. Any other is a fork of the box's init.
	Entered bool
	// Guest says that the kernel is not the host's, and has no quotas that other jails share.
	Guest bool
	// Prefix goes before the plan's filter.
	Prefix []unix.SockFilter
	// Trace takes the listener of a filter that hands its denials to the supervisor.
	Trace func(listener int)
}

// Confine writes the walls, in order. ready writes the Ready report.
func (p *Process) Confine(ready func()) {
	s := p.Control.Script
	p.leadOwnGroup()
	p.limitResources()
	p.shareQuotas()
	if p.Entered {
		ForbidGains(s, p.Plan)
	}
	p.dropCapabilities() // after all that needs them
	if !p.Plan.Profile {
		p.loadFilter()
	}
	ready()
	p.limitOpenFiles() // after the report, which passes descriptors
	p.CloseSetUp()
	s.Call(unix.SYS_FCNTL, pid1.Control, unix.F_SETFD, unix.FD_CLOEXEC)
	s.Call(pid1.Next)
}

// CloseSetUp leaves the process with the program's descriptors, the deadline and the control socket.
func (p *Process) CloseSetUp() {
	s := p.Control.Script
	s.Step("close the descriptors of the set-up", "")
	kept := []script.FD{0, 1, 2, p.Deadline}
	if p.Plan.Channel {
		kept = append(kept, sandbox.ChannelFD)
	}
	s.CloseAllBut(kept...)
}

// Launch writes what the process does behind every wall. Unless tasks is 0, it is how many
// RLIMIT_NPROC is to allow, for want of a cgroup. passed is what the script receives.
func (p *Process) Launch(program *sandbox.Program, tasks int) (passed []int) {
	s := p.Control.Script
	if program.Stdin != nil {
		s.Step("receive stdin", "")
		s.Close(0)
		passed = []int{sysfile.Descriptor(program.Stdin)}
	}
	for _, pipe := range program.Link {
		s.Step("receive the link to the other jail", "")
		passed = append(passed, sysfile.Descriptor(pipe))
	}
	for i, pipe := range s.Receive(len(passed))[len(passed)-len(program.Link):] {
		s.Call(unix.SYS_DUP3, pipe, sandbox.LinkFD+i, 0)
		s.Close(pipe)
	}
	if tasks > 0 {
		s.Step("limit the number of processes", "")
		lowerLimit(s, unix.RLIMIT_NPROC, int64(tasks))
	}
	if look := program.Terminal; look != nil {
		s.Step("set up the terminal", "")
		s.Call(unix.SYS_IOCTL, 0, unix.TCSETS, script.Bytes(look.Settings))
		s.Call(unix.SYS_IOCTL, 0, unix.TIOCSWINSZ, script.Bytes(look.Size))
	}
	writeFiles(s, program.Files)
	s.Step(sandbox.StepEnterDirectory, program.Dir)
	s.Call(unix.SYS_CHDIR, program.Dir)
	p.Control.Report(pid1.Started)
	if !p.Plan.Pauses && !p.Plan.Lasting {
		s.Step("set the deadline", "") // after the report, which Expired must not overtake
		SetTimer(s, p.Deadline, program.Limits.Timeout)
	}
	if p.Plan.Profile { // last, since it may deny any of the calls above
		p.loadFilter()
	}
	s.Step(sandbox.StepExecute, program.Args[0])
	args, env := s.Strings(program.Args), s.Strings(program.Env)
	for i, candidate := range program.Paths { // as a shell would
		op := s.Call(unix.SYS_EXECVE, candidate, args, env)
		if i < len(program.Paths)-1 {
			op.Tolerate = 1<<unix.ENOENT | 1<<unix.ENOTDIR | 1<<unix.EACCES
		}
	}
	return passed
}

func writeFiles(s *script.Script, files []sandbox.File) {
	made := map[string]bool{rootfs.Home: true}
	var makeDirs func(dir string)
	makeDirs = func(dir string) {
		if !made[dir] {
			made[dir] = true
			makeDirs(path.Dir(dir))
			s.Try(unix.EEXIST, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, 0o755)
		}
	}
	for _, file := range files {
		s.Step(sandbox.StepWrite, file.Path)
		makeDirs(path.Dir(file.Path))
		script.WriteFile(s, file.Path, unix.O_CREAT|unix.O_EXCL, int(file.Mode(0o644)), file.Content)
	}
}

// SetTimer sets a timerfd to fire once, or never if after is 0.
func SetTimer(s *script.Script, timer script.FD, after time.Duration) {
	length := unix.NsecToTimespec(int64(after))
	s.Call(unix.SYS_TIMERFD_SETTIME, timer, 0, s.Words(0, 0, length.Sec, length.Nsec), 0)
}

// leadOwnGroup does what a shell does for a command. In init's group, number 1, a signal to "my group"
// would mean "everyone but me"; in a template's, it would reach the template.
func (p *Process) leadOwnGroup() {
	s := p.Control.Script
	s.Step("start a process group", "")
	if p.Plan.Terminal == 0 {
		s.Call(unix.SYS_SETPGID, 0, 0)
		return
	}
	s.Call(unix.SYS_SETSID)
	s.Call(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
}

// templateCapability lets a template enter the PID namespaces of the boxes within its own. It
// holds in that box's user namespace alone, and its filter has none of the calls that mount.
const templateCapability = unix.CAP_SYS_ADMIN

// ForbidGains leaves a process and its descendants no way to a capability, but for a template's.
func ForbidGains(s *script.Script, plan *sandbox.Plan) {
	s.Step("give up gaining privileges", "")
	kept := 0
	if plan.Nesting != nil {
		kept = 1 << templateCapability
	}
	s.Call(pid1.DropBounds, kept)
	s.Call(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
}

func (p *Process) dropCapabilities() {
	s := p.Control.Script
	if p.Plan.Nesting == nil {
		SetCapabilities(s, unix.CapUserData{})
		return
	}
	const kept = 1 << templateCapability
	SetCapabilities(s, unix.CapUserData{Effective: kept, Permitted: kept, Inheritable: kept})
	s.Call(unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, templateCapability) // to outlast execve
}

// SetCapabilities leaves a process with only these.
func SetCapabilities(s *script.Script, sets unix.CapUserData) {
	s.Step("drop capabilities", "")
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	s.Call(unix.SYS_CAPSET, script.Bytes(header), script.Bytes(sets, unix.CapUserData{}))
}

func (p *Process) loadFilter() {
	s, plan, prefix := p.Control.Script, p.Plan, p.Prefix
	if plan.HasOneUser && !p.Guest {
		prefix = refuseForeignIDs(plan.UID, plan.GID)
	}
	s.Step(sandbox.StepLoadFilter, "")
	flags, program := int(plan.Filter.Flags()), FilterProgram(s, append(prefix, plan.Filter.Program()...))
	if !plan.Trace {
		s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
		return
	}
	flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	listener := s.Open(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
	p.Control.Report(pid1.Tracing, control.Handle{FD: listener, Take: p.Trace})
}

// FilterProgram stores a struct sock_fprog.
func FilterProgram(s *script.Script, program []unix.SockFilter) script.Pointer {
	return s.Words(len(program), script.Bytes(program...))
}
