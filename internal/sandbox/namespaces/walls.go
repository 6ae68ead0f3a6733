package namespaces

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/seccomp"
)

// The five write functions list, in order, all that happens in a jail before its program
// runs. Init, which starts in new user and PID namespaces, stops at the first call that fails.

// writeNamespaces is the slowest part and needs nothing from the supervisor, so it goes first.
func (j *jail) writeNamespaces() {
	s := j.script
	s.Step("close the caller's descriptors", "")
	s.CloseAllBut()
	s.Step("leave the caller's terminal", "")
	s.Call(unix.SYS_SETSID)
	s.Step(sandbox.StepCreateNamespaces, "")
	s.Call(pid1.Unshare, pid1.Namespaces)
	s.Call(unix.SYS_CHDIR, "/") // which pivot_root replaces; any other directory would stay the host's
	s.Step("name the jail", "")
	s.Call(unix.SYS_SETHOSTNAME, sandbox.Hostname, len(sandbox.Hostname))
	s.Call(unix.SYS_SETDOMAINNAME, "(none)", len("(none)"))
	j.raiseLoopback()
	j.raiseOpenFiles()
	s.Step("give up gaining privileges", "")
	s.Call(pid1.ClearBoundingSet)
	s.Call(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	s.Call(pid1.Next)
}

// writeFork starts the program's process, which does all the rest while init confines itself.
func (j *jail) writeFork() {
	s := j.script
	s.Step("start the program's process", "")
	var forStreams [4]script.FD // keeps 0, 1, 2 and the channel's number free
	for i := range forStreams {
		forStreams[i] = s.Open(unix.SYS_DUP, pid1.Control)
	}
	j.deadline = s.Open(unix.SYS_TIMERFD_CREATE, unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	j.initConfined = s.Open(unix.SYS_EVENTFD2, 0, 0)
	var group script.FD
	if j.bornInGroup {
		group = s.Receive(1)[0]
	}
	s.Close(forStreams[:]...)
	j.mapUser()
	s.Step("start the program's process", "") // as the caller, who alone may put it in the cgroup
	s.ForkInto(group, func() {
		j.dropCallersStanding()
		j.becomeUser() // before the mounts, whose files need an owner
		s.Call(unix.SYS_UMASK, 0o022)
		s.Call(pid1.Next)
	}, j.confineInit)
}

func (j *jail) confineInit(program script.FD) {
	s := j.script
	j.becomeUser()
	s.Step("watch the program", "")
	// The program has init's uid, and could otherwise open its memory and control socket.
	s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	children := s.Open(unix.SYS_SIGNALFD4, -1, s.Words(pid1.ReapSignals), 8, unix.SFD_NONBLOCK)
	self := s.Open(unix.SYS_PIDFD_OPEN, 1, 0)
	j.dropCapabilities()
	s.Step(sandbox.StepLoadFilter, "of init")
	s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, filterProgram(s, j.initFilter()))
	s.Step("report to the supervisor", "")
	s.Report(pid1.Forked, self, program)
	s.CloseAllBut(children, j.deadline, j.initConfined)
	script.Write(s, j.initConfined, script.Bytes(uint64(1)))
	j.plan.WriteReap(s, children, j.deadline)
}

func (j *jail) writeSurroundings(streams, sources int) {
	s := j.script
	s.Step("receive the streams", "")
	received := s.Receive(streams + sources)
	if j.nested {
		j.handed = j.plan.Root.Renew(s, j.plan.Aside, j.shareInotify)
	} else {
		j.handed = j.plan.Root.Apply(s, received[streams:], j.shareInotify)
	}
	if j.plan.ProxyPort != 0 {
		j.listenForProxy()
	}
	if j.plan.Terminal > 0 {
		j.openTerminal()
	}
	s.Call(pid1.Next)
}

func (j *jail) writeConfinement(cgroups int) {
	s := j.script
	if s.Step("join the jail's cgroup", ""); cgroups > 0 {
		for _, entrance := range s.Receive(cgroups) {
			script.Write(s, entrance, "0")
		}
	}
	if s.Step("open the jail's /proc", ""); j.watchesProc() {
		j.handed = append(j.handed, s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc", unix.O_PATH))
	}
	if j.plan.Pauses {
		j.handed = append(j.handed, j.deadline)
	}
	s.Step("create the cgroup namespace", "") // after joining, which decides its root
	s.Call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	j.leadOwnGroup()
	j.limitResources()
	j.shareQuotas()
	j.dropCapabilities() // after all that needs them
	if !j.plan.Profile {
		j.loadFilter()
	}
	s.Step("wait for init", "")
	s.Call(unix.SYS_READ, j.initConfined, s.Words(0), 8).Want = 8
	s.Step("report to the supervisor", "")
	s.Report(pid1.Ready, j.handed...)
	j.limitOpenFiles() // after the report, which passes descriptors
	s.Step("close the descriptors of the set-up", "")
	if j.hasChannel {
		s.CloseAllBut(0, 1, 2, j.deadline, sandbox.ChannelFD)
	} else {
		s.CloseAllBut(0, 1, 2, j.deadline)
	}
	s.Call(unix.SYS_FCNTL, pid1.Control, unix.F_SETFD, unix.FD_CLOEXEC)
	s.Call(pid1.Next)
}

// writeLaunch runs in the program's process, behind every wall.
func (j *jail) writeLaunch(program *sandbox.Program) {
	s := j.script
	if !j.group.Has(cgroup.Pids) {
		s.Step("limit the number of processes", "") // counted per user namespace, with init
		j.lowerLimit(unix.RLIMIT_NPROC, int64(program.Limits.Pids)+1)
	}
	program.WriteStart(s, j.deadline)
	if j.plan.Profile { // last, since it may deny any of the calls above
		j.loadFilter()
	}
	program.WriteExec(s)
}

func (j *jail) raiseLoopback() {
	s := j.script
	s.Step("bring up loopback", "")
	var request [unix.IFNAMSIZ + 24]byte // struct ifreq
	copy(request[:], "lo")
	binary.NativeEndian.PutUint16(request[unix.IFNAMSIZ:], unix.IFF_UP)
	socket := s.Open(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	s.Call(unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, request[:])
	s.Close(socket)
}

// mapUser maps the one user that the jail has. Another user than the caller has been mapped
// by the supervisor, which alone can.
func (j *jail) mapUser() {
	s, owner := j.script, HostUser()
	if j.nested {
		owner = User{UID: j.plan.UID, GID: j.plan.GID}
	}
	if !owner.Foreign {
		s.Step(sandbox.StepMapUser, "")
		script.WriteFile(s, "/proc/self/setgroups", 0, 0, "deny")
		script.WriteFile(s, "/proc/self/gid_map", 0, 0, idMap(j.plan.GID, owner.GID))
		script.WriteFile(s, "/proc/self/uid_map", 0, 0, idMap(j.plan.UID, owner.UID))
	}
}

func (j *jail) becomeUser() {
	s, uid, gid := j.script, j.plan.UID, j.plan.GID
	if s.Step("become the jail's user", ""); HostUser().Foreign && !j.nested {
		s.Call(unix.SYS_SETGROUPS, 0, 0)
		s.Call(unix.SYS_SETRESGID, gid, gid, gid)
		s.Call(unix.SYS_SETRESUID, uid, uid, uid)
	}
}

func idMap(inside, outside int) string {
	return strconv.Itoa(inside) + " " + strconv.Itoa(outside) + " 1"
}

func (j *jail) listenForProxy() {
	s := j.script
	s.Step("listen for the egress proxy", "")
	address := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte{127, 0, 0, 1}}
	address.Port = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, uint16(j.plan.ProxyPort)))
	listener := s.Open(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0)
	s.Call(unix.SYS_BIND, listener, script.Bytes(address), unix.SizeofSockaddrInet4)
	s.Call(unix.SYS_LISTEN, listener, 128)
	procNet := s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/1/net", unix.O_PATH)
	j.handed = append(j.handed, listener, procNet)
}

func (j *jail) openTerminal() {
	s := j.script
	s.Step("open a terminal", "")
	master := s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK)
	s.Call(unix.SYS_IOCTL, master, unix.TIOCSPTLCK, s.Words(0))
	slave := s.Open(unix.SYS_IOCTL, master, unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
	for stream := range j.plan.Terminal {
		s.Call(unix.SYS_DUP3, slave, stream, 0)
	}
	j.handed = append(j.handed, master)
}

// leadOwnGroup does what a shell does for a command. In init's group, number 1, a signal
// to "my group" would mean "everyone but me".
func (j *jail) leadOwnGroup() {
	s := j.script
	s.Step("start a process group", "")
	if j.plan.Terminal == 0 {
		s.Call(unix.SYS_SETPGID, 0, 0)
		return
	}
	s.Call(unix.SYS_SETSID)
	s.Call(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
}

// dropCallersStanding matters under a service that the kernel is told never to kill, or to
// run in real time. A jail that cannot be killed for memory would hang at its limit.
func (j *jail) dropCallersStanding() {
	if j.nested { // the outer jail has
		return
	}
	s := j.script
	s.Step("give up the caller's priority", "")
	script.WriteFile(s, "/proc/self/oom_score_adj", 0, 0, "1000")
	s.Try(unix.EPERM, unix.SYS_SCHED_SETSCHEDULER, 0, unix.SCHED_NORMAL, s.Words(0))
	s.Call(unix.SYS_PERSONALITY, 0) // a debugger or setarch may have turned address randomisation off
}

func (j *jail) dropCapabilities() {
	s := j.script
	s.Step("drop capabilities", "")
	s.Call(unix.SYS_CAPSET, script.Bytes(unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), s.Words(0, 0, 0))
}

func (j *jail) loadFilter() {
	s := j.script
	s.Step(sandbox.StepLoadFilter, "")
	instructions := j.plan.Filter.Program()
	if j.plan.HasOneUser {
		instructions = append(refuseForeignIDs(j.plan.UID, j.plan.GID), instructions...)
	}
	flags, program := int(j.plan.Filter.Flags()), filterProgram(s, instructions)
	if !j.plan.Trace {
		s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
		return
	}
	s.Report(pid1.Tracing, s.Open(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, program))
}

func (j *jail) initFilter() []unix.SockFilter {
	if j.nested { // init is a Python interpreter, which needs more
		return j.plan.Filter.Program()
	}
	return seccomp.Only("read", "write", "ppoll", "wait4", "kill", "sendmsg", "close_range", "clock_gettime", "getrusage", "exit_group")
}

// filterProgram stores a struct sock_fprog.
func filterProgram(s *script.Script, program []unix.SockFilter) script.Pointer {
	return s.Words(len(program), script.Bytes(program...))
}
