package namespaces

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// No step of the set-up gets this error from the kernel.
const injected = unix.EHWPOISON

// A place is the nth system call of init, or of the program's process.
type place struct {
	inInit bool
	nth    int
}

type call struct {
	place
	number int
}

// A saboteur sees each system call of a jail before the kernel does, and fails one.
type saboteur struct {
	target   place
	initPid  int
	calls    []call
	counts   map[bool]int
	released bool // init has let the program go on, which ends its part in the set-up
	executed bool
}

// surrender has init hand all its later calls to the test, but those that this itself needs.
func surrender(c *control.Conn, takeListener func(int)) {
	s := c.Script
	const load, equals, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	s.CloseAllBut()
	listener := s.Open(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, walls.FilterProgram(s, []unix.SockFilter{
		{Code: load},
		{Code: equals, K: unix.SYS_CLOCK_GETTIME, Jt: 2},
		{Code: equals, K: unix.SYS_SENDMSG, Jt: 1},
		{Code: answer, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}))
	c.Report(pid1.Tracing, control.Handle{FD: listener, Take: takeListener})
}

// serve returns when the jail's last process is gone.
func (s *saboteur) serve(listener int) {
	defer unix.Close(listener)
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); err == nil && events[0].Revents&unix.POLLIN == 0 {
			return
		} else if err != nil {
			continue
		}
		var request struct {
			id                 uint64
			pid, _             int32
			number, _          int32
			_, first, _, third uint64
			_                  [3]uint64
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); errno != 0 {
			continue
		}
		reply := struct {
			id, _        uint64
			errno, flags int32
		}{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if s.fails(int(request.pid) == s.initPid, int(request.number), request.first, request.third) {
			reply.errno, reply.flags = -int32(injected), 0
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
	}
}

func (s *saboteur) fails(inInit bool, number int, first, third uint64) bool {
	// A script arrives in any number of reads. Unblocking signals is no wall, and is not checked.
	if s.executed || inInit && s.released || number == unix.SYS_READ && first == pid1.Control || number == unix.SYS_RT_SIGPROCMASK {
		return false
	}
	here := place{inInit, s.counts[inInit]}
	s.counts[inInit]++
	s.calls = append(s.calls, call{here, number})
	if here == s.target {
		return true
	}
	s.released = s.released || inInit && number == unix.SYS_WRITE && third == 8 && s.initIsFiltered()
	s.executed = number == unix.SYS_EXECVE
	return false
}

func (s *saboteur) initIsFiltered() bool {
	for _, c := range s.calls {
		if c.inInit && c.number == unix.SYS_SECCOMP {
			return true
		}
	}
	return false
}

// runSabotaged takes a jail through its life, with the call at target failing.
func runSabotaged(t *testing.T, backend *Backend, plan *sandbox.Plan, target place) (*saboteur, error) {
	b, listener := backend.newBox(plan), -1
	surrender(b.first.control, func(fd int) { listener = fd })
	b.failure = b.begin(t.Context())
	backend.ahead.Store(b)
	if _, err := backend.Create(t.Context(), plan); err != nil {
		if strings.Contains(err.Error(), "cannot be ID-mapped") {
			t.Skip(err)
		}
		t.Fatal(err)
	}
	testenv.Check(t, b.first.control.Next())
	s, served := &saboteur{target: target, initPid: b.initPid, counts: map[bool]int{}}, make(chan struct{})
	go func() { s.serve(listener); close(served) }()

	process, err := b.Start(t.Context(), &sandbox.Program{
		Paths: []string{"/usr/bin/env"}, Args: []string{"env"}, Dir: rootfs.Home, Limits: plan.Limits,
		Files: []sandbox.File{{Path: "/tmp/dir/file", Content: []byte("x")}},
	})
	if err == nil {
		err = process.Wait().Err
	}
	b.Close()
	<-served
	return s, err
}

func failurePlans(t *testing.T) map[string]*sandbox.Plan {
	dir := testenv.Tree(t, map[string]string{"file": "x", "tree/usr/": ""})
	plan := func(options rootfs.Options, filter seccomp.Options) *sandbox.Plan {
		options.UID, options.GID, options.CPUs = nobody, nobody, 1
		options.User = append(options.User, rootfs.Mount{Kind: rootfs.Tmpfs, Target: rootfs.Home, Size: 1 << 20, Writable: true})
		p := &sandbox.Plan{UID: nobody, GID: nobody, Init: "/proc/self/exe", Profile: filter.Profile != nil}
		p.Limits = sandbox.Limits{Memory: 64 << 20, Pids: 8, CPUs: 1, Timeout: testenv.Patience()}
		var err error
		p.Root, err = rootfs.Plan(options)
		testenv.Check(t, err)
		p.Filter, err = seccomp.New(filter)
		testenv.Check(t, err)
		return p
	}
	everything := plan(rootfs.Options{Tree: dir + "/tree", User: []rootfs.Mount{
		{Kind: rootfs.Bind, Source: dir, Target: "/rw", Private: true, Writable: true},
		{Kind: rootfs.Overlay, Source: dir, Target: "/cow", Private: true, Writable: true, Size: 1 << 20, Mode: 0o755},
		{Kind: rootfs.Overlay, Source: dir + "/file", Target: "/file", Private: true, Writable: true, Size: 1 << 20, Mode: 0o644, IsFile: true},
	}}, seccomp.Options{Profile: []byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`)})
	everything.ProxyPort, everything.Terminal = 3128, 3
	return map[string]*sandbox.Plan{"default": plan(rootfs.Options{}, seccomp.Options{}), "every option": everything}
}

// stepOf gives the step that must be named for calls that only one step makes.
func stepOf(number int) string {
	return map[int]string{
		unix.SYS_SETHOSTNAME: "name the jail", unix.SYS_PIVOT_ROOT: "enter the jail's root", unix.SYS_CAPSET: "drop capabilities",
		unix.SYS_SECCOMP: sandbox.StepLoadFilter, unix.SYS_EXECVE: sandbox.StepExecute, unix.SYS_LISTEN: "listen for the egress proxy",
		unix.SYS_TIMERFD_SETTIME: "set the deadline", unix.SYS_MOUNT: "mount",
	}[number]
}

func TestEachFailedCallStopsTheSetUp(t *testing.T) {
	for name, plan := range failurePlans(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend, steps := &Backend{}, map[string]int{}
			whole, err := runSabotaged(t, backend, plan, place{nth: -1})
			// The tree has no program, but the attempt to execute one is what counts.
			if !whole.executed || err != nil && !errors.Is(err, os.ErrNotExist) {
				t.Fatalf("left alone, the set-up ends with %v", err)
			}
			for i, c := range whole.calls {
				if testing.Short() && i%10 != 0 && stepOf(c.number) == "" {
					continue
				}
				what := fmt.Sprintf("%s at %+v", seccomp.Name(c.number), c.place)
				s, err := runSabotaged(t, backend, plan, c.place)
				if s.executed {
					t.Errorf("%s failed, and the program ran", what)
				}
				step, ok := errors.AsType[*sandbox.StepError](err)
				if !ok || !errors.Is(err, injected) || stepOf(c.number) != "" && step.Step != stepOf(c.number) {
					t.Fatalf("%s failed, and the error is: %v", what, err)
				}
				steps[step.Step]++
			}
			t.Logf("%d calls, by step: %v", len(whole.calls), steps)
		})
	}
}
