package namespaces

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/internal/sysfile"
)

// A box implements sandbox.Box.
type box struct {
	backend *Backend
	plan    *sandbox.Plan
	outer   *box     // if it is nested
	first   *process // which is made with the box, and shares init's control socket
	failure error    // of its beginning
	session *session // if it lasts for the caller's programs; first then only builds it

	handed       []control.Handle // what the supervisor gets once the box is built
	initConfined script.FD
	requests     *control.Conn // to an init that serves or dials
	skeleton     *skeleton.Skeleton
	initPid      int            // if init is our child
	stack        sandbox.Ulimit // what its processes get, unless it is nested

	mutex           sync.Mutex // for the rest, and for what its processes say is guarded
	isUsed          bool
	initFD, timerFD int
	procFD          int // the box's /proc, where no cgroup counts for us
	countersFD      int
	scratch         harvest.Scratch
	volumes         []harvest.Volume
	listener, table *os.File
}

func (backend *Backend) newBox(plan *sandbox.Plan) *box {
	b := &box{backend: backend, plan: plan, requests: &control.Conn{}, initFD: -1, timerFD: -1, procFD: -1, countersFD: -1}
	b.first = b.newProcess()
	if plan.Lasting && !plan.HoldsJails {
		b.session = newSession(b)
	}
	return b
}

// into returns a handle that leaves the supervisor's copy of a descriptor in field.
func (b *box) into(field *int, fd script.FD) control.Handle {
	return control.Handle{FD: fd, Take: func(ours int) {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		sysfile.Close(*field)
		*field = ours
	}}
}

func asFile(field **os.File, name string, fd script.FD) control.Handle {
	return control.Handle{FD: fd, Take: func(ours int) { *field = os.NewFile(uintptr(ours), name) }}
}

func (b *box) Ready(ctx context.Context) error {
	defer time.AfterFunc(sandbox.Stalled, b.wake).Stop()
	return b.first.await(ctx, pid1.Ready)
}

func (b *box) Start(ctx context.Context, program *sandbox.Program) (sandbox.Process, error) {
	if b.session != nil {
		return b.session.start(ctx, program)
	}
	b.mutex.Lock()
	p, isLater := b.first, b.isUsed
	b.isUsed = true
	b.mutex.Unlock()
	if isLater {
		return nil, sandbox.ErrOneProcess
	}
	p.limits = program.Limits
	err := p.group.Tighten(groupLimits(program.Limits))
	if err != nil {
		err = &sandbox.StepError{Step: "set the limits", Err: err}
	} else {
		err = p.launch(ctx, program)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// ask makes a request of init, which is met on a new socket.
func (b *box) ask(request byte, conn *control.Conn) error {
	theirs, err := conn.Open()
	if err != nil {
		return err
	}
	defer sysfile.Close(theirs)
	return b.requests.Pass(request, theirs)
}

func (b *box) Files() harvest.Access { return b.files() }

func (b *box) files() *harvest.Files {
	files := &harvest.Files{Scratch: b.scratch, Volumes: b.volumes, Layout: &b.plan.Root, Reserve: b.session.reserve}
	if owner := HostUser(); owner.Foreign {
		files.Owner = &harvest.Owner{UID: owner.UID, GID: owner.GID}
	}
	return files
}

func (b *box) IsOver() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	exited, _ := unix.Poll([]unix.PollFd{{Fd: int32(b.initFD), Events: unix.POLLIN}}, 0)
	return exited > 0
}

func (b *box) Listen() (listener, table *os.File) { return b.listener, b.table }

func (b *box) PauseAfter(d time.Duration) {
	_ = unix.TimerfdSettime(b.timerFD, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) // d is valid
}

// Resume leaves the rest to init, which alone can name every process.
func (b *box) Resume() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, pidfd := range [...]int{b.initFD, b.first.pidfd} {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGCONT, nil, 0) // it may be gone
	}
}

// wake is for a set-up that has stalled, since someone may have stopped a process that it needs.
func (b *box) wake() {
	b.Resume()
	if b.outer != nil {
		b.outer.Resume()
	}
}

// Kill returns once init has exited, and with it every process of the box.
func (b *box) Kill() {
	_ = unix.PidfdSendSignal(b.initFD, unix.SIGKILL, nil, 0)
	for b.initFD >= 0 {
		exited, err := unix.Poll([]unix.PollFd{{Fd: int32(b.initFD), Events: unix.POLLIN}},
			int(sandbox.Stalled.Milliseconds()))
		if exited > 0 || err != nil && err != unix.EINTR {
			return
		}
		b.wakeTemplate()
	}
}

func (b *box) Close() {
	if b.plan.Lasting {
		b.Kill()
	}
	if b.session != nil {
		b.session.close()
	}
	b.first.Close() // while init is still taking its namespaces down
	b.requests.Close()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, m := range b.scratch {
		sysfile.Close(m.FD)
	}
	for _, v := range b.volumes {
		sysfile.Close(v.FD, v.Lower)
	}
	b.volumes = nil
	_, _ = b.listener.Close(), b.table.Close() // they may be nil, or closed already
	sysfile.Close(b.initFD, b.procFD, b.timerFD, b.countersFD)
	b.skeleton.Release()
	b.skeleton, b.scratch, b.initFD, b.procFD, b.timerFD, b.countersFD = nil, nil, -1, -1, -1, -1
	if b.initPid != 0 {
		reap(b.initPid)
		b.initPid = 0
	}
}
