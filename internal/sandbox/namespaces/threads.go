package namespaces

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sysfile"
)

// maxLookedAt keeps a crowd of threads from costing the supervisor its time.
const maxLookedAt = 512

func (p *process) Threads() (threads []sandbox.Thread) {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	proc, dirs := p.threadDirs()
	for _, dir := range dirs[:min(len(dirs), maxLookedAt)] {
		if t, isThere := readThread(proc, dir); isThere {
			t.GivesWay = t.GivesWay && !p.box.plan.HoldsJails // gVisor's guest has no say in where its threads run
			threads = append(threads, t)
		}
	}
	return threads
}

// threadDirs lists only a lone process's if there is no cgroup, since a program could hide the CPU time of others.
func (p *process) threadDirs() (proc int, dirs []string) {
	if p.group.Has(cgroup.Accounting) {
		for _, id := range p.group.Threads() {
			dirs = append(dirs, "/proc/"+id+"/task/"+id)
		}
		return unix.AT_FDCWD, dirs
	}
	const withInit = 2
	if pids := numberedEntries(p.box.procFD, "."); len(pids) == withInit {
		for _, id := range numberedEntries(p.box.procFD, pids[1]+"/task") {
			dirs = append(dirs, pids[1]+"/task/"+id)
		}
	}
	return p.box.procFD, dirs
}

// readThread takes the state first: the counts of one that was asleep then lack no earlier wait.
func readThread(proc int, dir string) (t sandbox.Thread, isThere bool) {
	const state, niceness, policy = 0, 16, 38
	stat, _ := sysfile.Read(proc, dir+"/stat")
	fields := statFields(stat)
	if len(fields) <= policy {
		return t, false
	}
	var ran, waited time.Duration
	counts, _ := sysfile.Read(proc, dir+"/schedstat")
	_, _ = fmt.Sscan(counts, &ran, &waited) // a kernel may lack them
	t = sandbox.Thread{ID: dir, Wanted: ran + waited, IsRunnable: fields[state] == "R"}
	if !t.IsRunnable {
		return t, true
	}
	status, err := sysfile.Read(proc, dir+"/status")
	ownStatus, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/status")
	ownPriority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // as 20 less its niceness
	nice, _ := strconv.Atoi(fields[niceness])
	t.Sleeps = sysfile.Number(status, "voluntary_ctxt_switches:")
	t.GivesWay = fields[policy] != strconv.Itoa(unix.SCHED_NORMAL) || nice > max(20-ownPriority, 0) ||
		allowedProcessors(status) != allowedProcessors(ownStatus)
	return t, err == nil
}

func allowedProcessors(status string) string {
	_, line, _ := strings.Cut(status, "\nCpus_allowed:")
	mask, _, _ := strings.Cut(line, "\n")
	return mask
}
