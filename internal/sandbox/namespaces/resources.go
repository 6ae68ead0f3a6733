package namespaces

import (
	"math"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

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

func (j *jail) setLimit(resource int, soft, hard int64) {
	forKernel := func(limit int64) int64 {
		if limit == math.MaxInt64 {
			return -1
		}
		return limit
	}
	j.script.Call(unix.SYS_PRLIMIT64, 0, resource, j.script.Words(forKernel(soft), forKernel(hard)), 0)
}

// lowerLimit sets a limit for good, unless the inherited one is lower.
func (j *jail) lowerLimit(resource int, limit int64) {
	_, hard := inherited(resource)
	j.setLimit(resource, min(limit, hard), min(limit, hard))
}

// limitResources leaves nothing to the caller's soft limits, which the program could raise anyway.
func (j *jail) limitResources() {
	const stack = 8 << 20
	if j.nested { // it has the outer jail's
		return
	}
	s := j.script
	s.Step("set the resource limits", "")
	j.setLimit(unix.RLIMIT_CORE, 0, 0)
	j.setLimit(unix.RLIMIT_RTPRIO, 0, 0) // real-time tasks escape the CPU quota
	j.setLimit(unix.RLIMIT_NICE, 0, 0)
	s.Try(unix.EACCES, unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, 0) // can now only lower it
	_, hard := inherited(unix.RLIMIT_STACK)
	j.setLimit(unix.RLIMIT_STACK, min(stack, hard), hard)
	for _, resource := range [...]int{unix.RLIMIT_AS, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE, unix.RLIMIT_CPU, unix.RLIMIT_NPROC} {
		if soft, hard := inherited(resource); soft != hard {
			j.setLimit(resource, hard, hard)
		}
	}
}

// shareQuotas divides the limits whose counts are the whole user's.
func (j *jail) shareQuotas() {
	if j.plan.Nests {
		return
	}
	j.script.Step("limit the jail's share of the user's quotas", "")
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
			j.lowerLimit(quota.resource, max(whole/share, quota.least))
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

// shareInotify runs in the new root, while its /proc can still be written.
func (j *jail) shareInotify() {
	if j.plan.Nests {
		return
	}
	j.script.Step("limit the jail's share of inotify", "")
	for _, setting := range inotifyShares() {
		script.WriteFile(j.script, setting[0], 0, 0, setting[1])
	}
}

// The kernel refuses to pass a descriptor once the user has more in flight than the sender may
// open. So a jail is set up under the highest limit, and its program gets one that is well below.

func (j *jail) raiseOpenFiles() {
	if j.nested {
		return
	}
	_, hard := inherited(unix.RLIMIT_NOFILE)
	j.script.Step("raise the limit on open files", "")
	j.script.Try(unix.EPERM, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, j.script.Words(hard, hard), 0) // if above fs.nr_open
}

func (j *jail) limitOpenFiles() {
	if j.plan.Nests {
		return
	}
	limit := sandbox.OpenFilesHere()
	j.script.Step("limit the number of open files", "")
	j.setLimit(unix.RLIMIT_NOFILE, limit, limit)
}
