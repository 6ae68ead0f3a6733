package namespaces

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sandbox/walls"
	"github.com/gojail/gojail/internal/sysfile"
)

// Where no cgroup does, walls.Mark tells a session's processes apart: on a host without cgroups, and among the
// steps of one interpreter. Each has a lower mark than the last, so a process that lowers its own can only pass
// for a later step's.

// partsPerProcess is the distance between two processes' marks.
const partsPerProcess = 1 << 32

func (p *process) NextPart() (mark int64) {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	p.part = max(cmp.Or(p.part, p.mark)-1, 0)
	return p.part
}

func (p *process) KillPart() {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	if p.part != 0 {
		p.killMarked()
	}
}

// The callers of the rest hold the mutex.

// byMark lists the box's processes by the step that they belong to.
func (s *session) byMark() map[*process][]string {
	pids := map[*process][]string{}
	for _, pid := range numberedEntries(s.box.procFD, ".") {
		if owner := s.ownerOf(markOf(s.box.procFD, pid)); owner != nil {
			pids[owner] = append(pids[owner], pid)
		}
	}
	return pids
}

// markOf is above every step's for a process that has none, or is gone.
func markOf(proc int, pid string) int64 {
	limits, _ := sysfile.Read(proc, pid+"/limits")
	_, line, _ := strings.Cut(limits, walls.MarkName)
	if fields := strings.Fields(line); len(fields) > 1 && fields[1] != "unlimited" {
		return sysfile.Number(fields[1], "")
	}
	return math.MaxInt64
}

// ownerOf takes a mark that is nobody's for the nearest above it.
func (s *session) ownerOf(mark int64) *process {
	for _, p := range slices.Backward(s.processes) {
		if p.mark >= mark {
			return p
		}
	}
	return nil
}

// pidsOfProgram returns its numbers on the host and in the box.
func (p *process) pidsOfProgram() [2]string {
	info, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/fdinfo/"+strconv.Itoa(p.pidfd))
	_, line, _ := strings.Cut(info, "NSpid:")
	line, _, _ = strings.Cut(line, "\n")
	if pids := strings.Fields(line); len(pids) > 0 {
		return [2]string{pids[0], pids[len(pids)-1]}
	}
	return [2]string{}
}

// signalMarked signals what the program has started in its present part, and reports whether any of that still runs.
func (p *process) signalMarked(signal syscall.Signal) (isAlive bool) {
	s, own := p.box.session, p.pidsOfProgram()[1]
	for _, pid := range numberedEntries(p.box.procFD, ".") {
		// This stays the one process, whoever gets its number, and serves as a pidfd.
		dir, err := sysfile.Open(p.box.procFD, pid, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		if mark := markOf(dir, "."); pid != own && s.ownerOf(mark) == p && mark <= cmp.Or(p.part, p.mark) {
			_ = unix.PidfdSendSignal(dir, signal, nil, 0)
			status, _ := sysfile.Read(dir, "status") // a dead child of a living interpreter may never be reaped
			isAlive = isAlive || !strings.Contains(status, "\nState:\tZ") || sysfile.Number(status, "Threads:") > 1
		}
		sysfile.Close(dir)
	}
	return isAlive
}

// killMarked goes on until nothing is left that could fork. Stopped processes keep their places under
// the limit, which killed ones would pass to the next.
func (p *process) killMarked() {
	const patience = time.Second
	for begun, quiet := time.Now(), 0; quiet < 2 && time.Since(begun) < patience; {
		if quiet++; p.signalMarked(unix.SIGSTOP) {
			quiet = 0
			p.signalMarked(unix.SIGSTOP)
			p.signalMarked(unix.SIGKILL)
			time.Sleep(time.Millisecond)
		}
	}
}

// sampleProc holds each step to its own limit, and reports whether all together are past the box's.
func (s *session) sampleProc() (isOver bool) {
	var private, shared, anonymous int64
	limit, files := s.box.plan.Limits.Memory, s.box.scratch.Bytes()
	steps := s.byMark()
	for p, pids := range steps {
		m := p.sample(pids, min(p.limits.Memory, (limit-files)/int64(len(steps))))
		own := m.total(0)
		p.sampled.PeakMemory = max(p.sampled.PeakMemory, own)
		if own > p.limits.Memory && !p.group.Has(cgroup.Memory) {
			p.kill(sandbox.OutOfMemory)
		}
		private, shared, anonymous = private+m.private, shared+m.shared, anonymous+m.anonymousFiles
	}
	return memory{private, shared, anonymous}.total(files) > limit
}
