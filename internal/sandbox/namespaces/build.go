package namespaces

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/mounts"
	"github.com/gojail/gojail/internal/sandbox/phase"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// Init starts in new user and PID namespaces, and stops at the first call that fails. It gets
// its work in parts, so that each side always has something to do.

// begin takes a box as far as it goes without its root and streams.
func (b *box) begin(ctx context.Context) error {
	defer phase.End(ctx, "start init")
	backend, p := b.backend, b.first
	// First, since it may move this process and its early init to another cgroup.
	backend.find.Do(func() { backend.findCgroups(b.plan) })
	if backend.err != nil {
		return backend.err
	}
	b.writeNamespaces() // the slowest part, which needs nothing from the supervisor
	p.control.Script.Call(pid1.Next)
	err := b.startInit()
	if err == nil {
		b.stack, err = walls.AllowStack(b.initPid, b.plan.Stack)
	}
	if err != nil {
		return err
	}
	var passed []int
	if b.takesRequests() {
		requests, err := b.requests.Open()
		if err != nil {
			return err
		}
		defer sysfile.Close(requests)
		passed = append(passed, requests)
	}
	// On v2, joining a cgroup can take milliseconds, and being born in one takes none.
	p.isBornInGroup = backend.cgroups.TakesClones()
	if p.isBornInGroup && b.session != nil {
		if err := b.session.createGroup(); err != nil {
			return err
		}
		passed = append(passed, b.session.group.CloneTarget())
	} else if p.isBornInGroup {
		if err := p.createGroup(); err != nil {
			return err
		}
		passed = append(passed, p.group.CloneTarget())
	}
	b.writeFork()
	return p.control.Send(passed...)
}

func (b *box) takesRequests() bool { return b.plan.Lasting || b.plan.Dials }

// complete has the first process build the root, and go behind the walls. That of a session ends instead.
func (b *box) complete(stdin int) (err error) {
	p, s := b.first, b.first.control.Script
	var streams []int
	if b.session == nil {
		if streams, err = p.createPipes(); err != nil {
			return err
		}
		defer p.pipes.Release()
	}
	if stdin >= 0 {
		streams = append([]int{stdin}, streams[1:]...)
	}
	sources, err := b.openSources()
	if err != nil {
		return err
	}
	defer sysfile.Close(sources...)
	s.Step("receive the streams", "")
	received := s.Receive(len(streams) + len(sources))
	b.skeleton = b.findSkeleton()
	b.furnish(mounts.Apply(s, &b.plan.Root, b.skeleton, received[len(streams):], b.shareInotify))
	if b.plan.Terminal > 0 {
		b.openTerminal()
	}
	s.Call(pid1.Next)
	if err := p.control.Send(append(streams, sources...)...); err != nil {
		return err
	}
	ready := func() []control.Handle {
		s.Step("wait for init", "")
		s.Call(unix.SYS_READ, b.initConfined, s.Words(0), 8).Want = 8
		return b.handed
	}
	if b.session == nil {
		return p.confine(nil, ready)
	}
	p.control.Report(pid1.Ready, ready()...)
	if err := p.control.Send(); err != nil || p.isBornInGroup {
		return err
	}
	return b.session.createGroup()
}

// findSkeleton has none for a box that may last for days, and must not depend on a directory of the host's.
func (b *box) findSkeleton() *skeleton.Skeleton {
	if b.plan.Lasting || b.plan.Pauses || b.plan.HoldsJails {
		return nil
	}
	return skeleton.Own().Find(&b.plan.Root)
}

func (b *box) writeNamespaces() {
	s := b.first.control.Script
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
	raiseLoopback(s)
	walls.RaiseOpenFiles(s)
	walls.ForbidGains(s, b.plan)
}

// writeFork starts the first process, which does all the rest while init confines itself.
func (b *box) writeFork() {
	p, s := b.first, b.first.control.Script
	s.Step("start the program's process", "")
	forStreams := s.Reserve(sandbox.ChannelFD)
	b.createTimer()
	b.initConfined = s.Open(unix.SYS_EVENTFD2, 0, 0)
	var requests, group script.FD
	switch {
	case b.takesRequests() && p.isBornInGroup:
		received := s.Receive(2)
		requests, group = received[0], received[1]
	case b.takesRequests():
		requests = s.Receive(1)[0]
	case p.isBornInGroup:
		group = s.Receive(1)[0]
	}
	s.Close(forStreams...)
	if owner := HostUser(); !owner.Foreign { // or else the supervisor has, which alone can
		b.mapUser(owner)
	}
	inherit := func() {
		walls.DropCallersStanding(s)
		s.Call(unix.SYS_UMASK, 0o022)
	}
	if b.plan.Lasting { // for its later processes, whose /proc is read-only
		inherit()
	}
	shareRoot, adoptRoot := b.rootCgroupsAtSession()
	s.Step("start the program's process", "") // as the caller, who alone may put it in the cgroup
	s.ForkInto(group, func() {
		shareRoot()
		inherit()
		b.becomeUser() // before the mounts, whose files need an owner
		s.Call(pid1.Next)
	}, func(program script.FD) {
		if b.plan.Lasting { // for them too, since they have no capability
			createCgroupNamespace(s)
		}
		adoptRoot(program)
		b.becomeUser()
		children := b.confineInit(b.into(&p.pidfd, program))
		s.CloseAllBut(children, p.walls.Deadline, b.initConfined, max(requests, pid1.Control))
		script.Write(s, b.initConfined, script.Bytes(uint64(1)))
		s.Call(pid1.Reap, children, p.walls.Deadline, b.plan.ReapFlags(), requests)
	})
}

func (b *box) createTimer() {
	p := b.first
	p.walls.Deadline = p.control.Script.Open(unix.SYS_TIMERFD_CREATE, unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if b.plan.Pauses || b.plan.Lasting {
		b.handed = append(b.handed, b.into(&b.timerFD, p.walls.Deadline))
	}
}

func (b *box) shareInotify() { walls.ShareInotify(b.first.control.Script, b.plan) }

// furnish opens, in the new root, the supervisor's ways into the box.
func (b *box) furnish(scratch []script.FD) {
	s := b.first.control.Script
	b.scratch = make(harvest.Scratch, len(scratch))
	for i, m := range b.plan.Root.Scratch() {
		b.scratch[i] = harvest.Mount{Mount: m, FD: -1}
		b.handed = append(b.handed, b.into(&b.scratch[i].FD, scratch[i]))
	}
	if len(b.plan.Volumes) > 0 {
		b.openVolumes(scratch)
	}
	if !b.plan.HoldsJails {
		b.openCounters()
	}
	if b.plan.ProxyPort != 0 {
		b.listenForProxy()
	}
	if b.watchesProc() || b.session != nil {
		s.Step("open the jail's /proc", "")
		b.handed = append(b.handed, b.into(&b.procFD, s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc", unix.O_PATH)))
	}
}

func (b *box) openVolumes(scratch []script.FD) {
	s := b.first.control.Script
	b.volumes = make([]harvest.Volume, 0, len(b.plan.Volumes))
	for _, m := range b.plan.Root.Mounts {
		if !m.Private || !slices.Contains(b.plan.Volumes, m.Target) {
			continue
		}
		b.volumes = append(b.volumes, harvest.Volume{Mount: harvest.Mount{Mount: m, FD: -1}, Lower: -1})
		v := &b.volumes[len(b.volumes)-1]
		s.Step("open", m.Target)
		how := s.Words(unix.O_PATH, 0, unix.RESOLVE_NO_SYMLINKS)
		b.handed = append(b.handed, b.into(&v.FD, s.Open(unix.SYS_OPENAT2, unix.AT_FDCWD, m.Target, how, unix.SizeofOpenHow)))
		if m.Kind == rootfs.Overlay && !m.IsFile {
			layers := scratch[slices.IndexFunc(b.scratch, func(s harvest.Mount) bool { return s.Target == m.Target })]
			b.handed = append(b.handed, b.into(&v.Lower, s.Open(unix.SYS_OPENAT, layers, "lower", unix.O_PATH)))
		}
	}
}

// watchesProc reports whether the supervisor has to count memory or CPU time itself, or find a step's processes.
func (b *box) watchesProc() bool {
	needed := cgroup.Memory | cgroup.Accounting
	if b.session != nil {
		needed |= cgroup.Pids
	}
	return b.backend.cgroups.Controllers()&needed != needed
}

func raiseLoopback(s *script.Script) {
	s.Step("bring up loopback", "")
	var request [unix.IFNAMSIZ + 24]byte // struct ifreq
	copy(request[:], "lo")
	binary.NativeEndian.PutUint16(request[unix.IFNAMSIZ:], unix.IFF_UP)
	socket := s.Open(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	s.Call(unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, request[:])
	s.Close(socket)
}

// mapUser maps the one user that the box has.
func (b *box) mapUser(owner User) {
	s := b.first.control.Script
	s.Step(sandbox.StepMapUser, "")
	script.WriteFile(s, "/proc/self/setgroups", 0, 0, "deny")
	script.WriteFile(s, "/proc/self/gid_map", 0, 0, idMap(b.plan.GID, owner.GID))
	script.WriteFile(s, "/proc/self/uid_map", 0, 0, idMap(b.plan.UID, owner.UID))
}

func idMap(inside, outside int) string {
	return strconv.Itoa(inside) + " " + strconv.Itoa(outside) + " 1"
}

func (b *box) becomeUser() {
	if !HostUser().Foreign {
		return
	}
	s, uid, gid := b.first.control.Script, b.plan.UID, b.plan.GID
	s.Step("become the jail's user", "")
	s.Call(unix.SYS_SETGROUPS, 0, 0)
	s.Call(unix.SYS_SETRESGID, gid, gid, gid)
	s.Call(unix.SYS_SETRESUID, uid, uid, uid)
}

func (b *box) listenForProxy() {
	s := b.first.control.Script
	s.Step("listen for the egress proxy", "")
	address := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte{127, 0, 0, 1}}
	address.Port = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, uint16(b.plan.ProxyPort)))
	listener := s.Open(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0)
	s.Call(unix.SYS_BIND, listener, script.Bytes(address), unix.SizeofSockaddrInet4)
	s.Call(unix.SYS_LISTEN, listener, 128)
	table := s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/1/net", unix.O_PATH)
	b.handed = append(b.handed,
		asFile(&b.listener, "the jail's proxy port", listener), asFile(&b.table, "the jail's /proc/net", table))
}

func (b *box) openTerminal() {
	s := b.first.control.Script
	s.Step("open a terminal", "")
	master := s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK)
	s.Call(unix.SYS_IOCTL, master, unix.TIOCSPTLCK, s.Words(0))
	slave := s.Open(unix.SYS_IOCTL, master, unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
	for stream := range b.plan.Terminal {
		s.Call(unix.SYS_DUP3, slave, stream, 0)
	}
	b.handed = append(b.handed, asFile(&b.first.pipes.Terminal, "the jail's terminal", master))
}
