package walls

import (
	"cmp"
	"math"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// The kernel counts some things for each user and in no cgroup, so a jail that took all of one
// would leave none for other jails, or for the caller. It gets a share. SECURITY.md lists them.
const share = 8

// inherited returns a limit as a jail inherits it, with math.MaxInt64 for none.
func inherited(resource int) (soft, hard int64) {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // fails only for an unknown resource
	return int64(min(limit.Cur, math.MaxInt64)), int64(min(limit.Max, math.MaxInt64))
}

func setLimit(s *script.Script, resource int, soft, hard int64) {
	forKernel := func(limit int64) int64 {
		if limit == math.MaxInt64 {
			return -1
		}
		return limit
	}
	s.Call(unix.SYS_PRLIMIT64, 0, resource, s.Words(forKernel(soft), forKernel(hard)), 0)
}

// lowerLimit sets a limit for good, unless the inherited one is lower.
func lowerLimit(s *script.Script, resource int, limit int64) {
	_, hard := inherited(resource)
	setLimit(s, resource, min(limit, hard), min(limit, hard))
}

// AllowStack returns the limit for a new box's processes. Where the caller's hard limit is in the way, it raises
// that of init, if it may. A limit that was asked for is had, or refused.
func AllowStack(init int, asked sandbox.Ulimit) (sandbox.Ulimit, error) {
	const usual = 8 << 20
	_, hard := inherited(unix.RLIMIT_STACK)
	wanted := cmp.Or(asked, sandbox.Ulimit{Soft: usual, Hard: -1})
	if hard == math.MaxInt64 || wanted.Hard >= 0 && wanted.Hard <= hard {
		return wanted, nil
	}
	err := unix.Prlimit(init, unix.RLIMIT_STACK, &unix.Rlimit{Cur: uint64(hard), Max: uint64(wanted.Hard)}, nil)
	switch {
	case err == nil:
		return wanted, nil
	case asked.Soft == 0:
		return sandbox.Ulimit{Soft: min(usual, hard), Hard: hard}, nil
	}
	return asked, fault.Invalid("--ulimit stack is above your own hard limit of %d bytes: "+
		"ask for no more, or raise that with ulimit -Hs", hard)
}

// limitResources leaves nothing to the caller's soft limits, which the program could raise anyway.
func (p *Process) limitResources() {
	s := p.Control.Script
	s.Step("set the resource limits", "")
	setLimit(s, unix.RLIMIT_CORE, 0, 0)
	if p.Stack.Soft != 0 {
		setLimit(s, unix.RLIMIT_STACK, p.Stack.Soft, p.Stack.Hard)
	}
	if p.Entered { // it has the rest from the outer box
		return
	}
	setLimit(s, unix.RLIMIT_RTPRIO, 0, 0) // real-time tasks escape the CPU quota
	setLimit(s, unix.RLIMIT_NICE, 0, 0)
	s.Try(unix.EACCES, unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, 0) // can now only lower it
	for _, resource := range [...]int{unix.RLIMIT_AS, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE, unix.RLIMIT_CPU,
		unix.RLIMIT_NPROC} {
		if soft, hard := inherited(resource); soft != hard {
			setLimit(s, resource, hard, hard)
		}
	}
}

// shareQuotas divides the limits whose counts are the whole user's.
func (p *Process) shareQuotas() {
	if p.Plan.HoldsJails || p.Guest {
		return
	}
	s := p.Control.Script
	s.Step("limit the jail's share of the user's quotas", "")
	for _, quota := range [...]struct {
		resource int
		least    int64
	}{
		{unix.RLIMIT_SIGPENDING, 64},      // queued signals and POSIX timers
		{unix.RLIMIT_MSGQUEUE, 200 << 10}, // two queues of the default size
		{unix.RLIMIT_MEMLOCK, 64 << 10},
	} {
		whole, _ := inherited(quota.resource)
		if whole != math.MaxInt64 {
			lowerLimit(s, quota.resource, max(whole/share, quota.least))
		}
	}
}

// inotifyShares are settings for the jail's user namespace. A kernel without inotify has none.
var inotifyShares = sync.OnceValue(func() (settings [][2]string) {
	for _, kind := range [...]string{"instances", "watches"} {
		whole, err := sysfile.Read(unix.AT_FDCWD, "/proc/sys/fs/inotify/max_user_"+kind)
		if err == nil {
			own := max(sysfile.Number(whole, "")/share, 1)
			settings = append(settings, [2]string{"proc/sys/user/max_inotify_" + kind, strconv.FormatInt(own, 10)})
		}
	}
	return settings
})

// ShareInotify runs in a box's new root, while its /proc can still be written.
func ShareInotify(s *script.Script, plan *sandbox.Plan) {
	if plan.HoldsJails {
		return
	}
	s.Step("limit the jail's share of inotify", "")
	for _, setting := range inotifyShares() {
		script.WriteFile(s, setting[0], 0, 0, setting[1])
	}
}

// RaiseOpenFiles is for the set-up. The kernel refuses to pass a descriptor once the user has more
// in flight than the sender may open, so only the program gets a limit, and one that is well below.
func RaiseOpenFiles(s *script.Script) {
	_, hard := inherited(unix.RLIMIT_NOFILE)
	s.Step("raise the limit on open files", "")
	s.Try(unix.EPERM, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, s.Words(hard, hard), 0) // if above fs.nr_open
}

func (p *Process) limitOpenFiles() {
	if p.Plan.HoldsJails {
		return
	}
	s := p.Control.Script
	_, hard := inherited(unix.RLIMIT_NOFILE)
	s.Step("limit the number of open files", "")
	lowerLimit(s, unix.RLIMIT_NOFILE, min(sandbox.OpenFiles, hard-hard/3))
}

// DropCallersStanding matters under a service that the kernel is told never to kill, or to
// run in real time. A process that cannot be killed for memory would hang at its limit.
func DropCallersStanding(s *script.Script) {
	s.Step("give up the caller's priority", "")
	script.WriteFile(s, "/proc/self/oom_score_adj", 0, 0, "1000")
	s.Try(unix.EPERM, unix.SYS_SCHED_SETSCHEDULER, 0, unix.SCHED_NORMAL, s.Words(0))
	s.Call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, 50_000) // the kernel's default, in nanoseconds
	s.Call(unix.SYS_PERSONALITY, 0)                        // a debugger or setarch may have turned address randomisation off
}

// MarkName is that of the line in /proc/PID/limits that has a process's Mark.
const MarkName = "Max file locks"

// Mark gives a process and its descendants a number that they can lower and not raise. It is a
// limit that the kernel has not enforced since Linux 2.4.
func Mark(s *script.Script, mark int64) {
	s.Step("mark the process", "")
	setLimit(s, unix.RLIMIT_LOCKS, mark, mark)
}

// FirstMark is below what init has.
func FirstMark() int64 {
	_, hard := inherited(unix.RLIMIT_LOCKS)
	return max(hard-1, 0)
}
