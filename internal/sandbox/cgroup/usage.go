package cgroup

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// number reads a counter, which is 0 if the group does not have it.
func (g *Group) number(controller Controllers, file, key string) int64 {
	dir := g.dir(controller)
	if dir < 0 {
		return 0
	}
	content, _ := sysfile.Read(dir, file)
	return sysfile.Number(content, key)
}

// CPUTime is what all of the group's processes have used, dead ones included.
func (g *Group) CPUTime() time.Duration {
	if g.version == 1 {
		return time.Duration(g.number(Accounting, "cpuacct.usage", "")) - g.earlier.cpu
	}
	return time.Duration(g.number(Accounting, "cpu.stat", "usage_usec "))*time.Microsecond - g.earlier.cpu
}

// PeakMemory is 0 on cgroup v2 before Linux 5.19, and in a recycled group that has been fuller.
func (g *Group) PeakMemory() int64 {
	if peak := g.number(Memory, g.pick("memory.max_usage_in_bytes", "memory.peak"), ""); peak > g.earlier.peak {
		return peak - g.earlier.memory
	}
	return 0
}

// OOMKilled reports whether the kernel has killed one of the group's processes for memory.
func (g *Group) OOMKilled() bool {
	return g.number(Memory, g.pick("memory.oom_control", "memory.events"), "oom_kill ") > 0
}

// RefusedForks counts them. Depending on the kernel, one counts where it was tried, or where the limit is.
func (g *Group) RefusedForks() int64 {
	return g.number(Pids, "pids.events", "max ") - g.earlier.refusals
}

// OnOOM calls killed when the kernel kills a process for memory, so that the caller can end
// the others; on v2 the kernel does that itself. stop must be called before Remove.
func (g *Group) OnOOM(killed func()) (stop func(), err error) {
	dir := g.dir(Memory)
	if g.version != 1 || dir < 0 {
		return func() {}, nil
	}
	// Inherited from the parent, this would leave the processes asleep at the limit.
	if g.number(Memory, "memory.oom_control", "oom_kill_disable ") != 0 {
		if err := sysfile.Write(dir, "memory.oom_control", "0"); err != nil {
			return nil, err
		}
	}
	control, err := sysfile.Open(dir, "memory.oom_control", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer sysfile.Close(control)
	fd, err := unix.Eventfd(1, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if err := sysfile.Write(dir, "cgroup.event_control", strconv.Itoa(fd)+" "+strconv.Itoa(control)); err != nil {
		sysfile.Close(fd)
		return nil, err
	}
	events, done := os.NewFile(uintptr(fd), "oom events"), make(chan struct{})
	go func() {
		defer close(done)
		// The count starts at 1, so that the first round notices a kill that came earlier.
		for patience := time.Duration(0); ; patience = 300 * time.Millisecond {
			if _, err := events.Read(make([]byte, 8)); err != nil {
				return
			}
			// The event comes before the kill, and also when an ancestor runs out of memory.
			for begun := time.Now(); ; pause(100 * time.Microsecond) {
				if g.OOMKilled() {
					killed()
					return
				} else if time.Since(begun) >= patience {
					break
				}
			}
		}
	}()
	return func() { _ = events.Close(); <-done }, nil
}
