package cgroup

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// eachMember gives visit a descriptor for each of the group's processes, and goes through them again for
// those that were being forked. A number that is still listed once it has been opened has not passed to another process.
func (g *Group) eachMember(open func(pid int) (int, error), visit func(fd int)) {
	const rounds, atOnce = 2, 256
	members := func() []string {
		list, _ := sysfile.Read(g.dir(Memory|Pids), "cgroup.procs")
		return slices.Sorted(strings.FieldsSeq(list))
	}
	for range rounds {
		for some := range slices.Chunk(members(), atOnce) {
			fds := make([]int, len(some))
			for i, member := range some {
				pid, _ := strconv.Atoi(member)
				fds[i], _ = open(pid)
			}
			listed := members()
			for i, member := range some {
				if _, isListed := slices.BinarySearch(listed, member); isListed && fds[i] >= 0 {
					visit(fds[i])
				}
			}
			sysfile.Close(fds...)
		}
	}
}

// Kill ends every process of the group, and leaves it fit only for Remove.
func (g *Group) Kill() {
	dir := g.dir(Pids)
	if g.version == 2 && sysfile.Write(g.dir(Accounting), "cgroup.kill", "1") == nil || dir < 0 {
		return
	}
	_ = sysfile.Write(dir, "pids.max", "0") // so that the list is the last
	g.eachMember(func(pid int) (int, error) { return unix.PidfdOpen(pid, 0) },
		func(pidfd int) { _ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) })
}

// SetOOMScores sets each process's oom_score_adj, given its directory in /proc, and reports whether it could.
// An ordinary user cannot reach that of a process which is not dumpable.
func (g *Group) SetOOMScores(score func(proc int) int64) (areSet bool) {
	areSet = true
	g.eachMember(func(pid int) (int, error) {
		return sysfile.Open(unix.AT_FDCWD, "/proc/"+strconv.Itoa(pid), unix.O_PATH)
	}, func(proc int) {
		areSet = sysfile.Write(proc, "oom_score_adj", strconv.FormatInt(score(proc), 10)) == nil && areSet
	})
	return areSet
}

// Tasks counts the group's processes and threads, if it has the pids controller.
func (g *Group) Tasks() int { return int(g.number(Pids, "pids.current", "")) }

// Threads lists their ids, if the group has Accounting.
func (g *Group) Threads() []string {
	list, _ := sysfile.Read(g.dir(Accounting), g.pick("tasks", "cgroup.threads"))
	return strings.Fields(list)
}
