package namespaces

import (
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sysfile"
)

// When a session runs out of memory, the step that is running has to go, and not the server or
// the interpreter beside it, however large those are.

// firstVictim is the oom_score_adj that every process of a jail starts with.
const firstVictim = 1000

// bystander is the caller's own, below which an ordinary user may not be able to go.
var bystander = sync.OnceValue(func() int64 {
	own, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/oom_score_adj")
	return max(sysfile.Number(own, ""), 0)
})

func (p *process) SetForeground(is bool) {
	s := p.box.session
	if s == nil {
		return
	}
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	if is {
		s.foreground = p
		p.promote()
	} else if s.foreground == p {
		s.foreground = nil
	}
	s.demoteBystanders()
}

// promote leaves out what an interpreter's earlier steps have started. The caller holds the mutex.
func (p *process) promote() {
	if p.group.Has(cgroup.Memory) && (p.standsBy || p.part != 0 && p.group.Tasks() != 1) {
		own := p.pidsOfProgram()[0]
		p.group.SetOOMScores(func(proc int) int64 {
			if stat, _ := sysfile.Read(proc, "stat"); p.part == 0 || strings.HasPrefix(stat, own+" ") {
				return firstVictim
			}
			return bystander()
		})
	}
	p.standsBy = false
}

// demoteBystanders is tried again at each check, since a program may not have been executed yet.
// Among them, the kernel takes the largest. The caller holds the mutex.
func (s *session) demoteBystanders() {
	for _, p := range s.processes {
		if len(s.processes) > 1 && p.hasStarted && !p.standsBy && p != s.foreground && p.group.Has(cgroup.Memory) {
			p.standsBy = p.group.SetOOMScores(func(int) int64 { return bystander() })
		}
	}
}

// watchMemory sees to a check, where the kernel does not count everything. The caller holds the mutex.
func (s *session) watchMemory(after time.Duration) {
	if s.guard == nil && len(s.processes) > 0 && (s.box.watchesProc() || s.group.CountsSocketsApart()) {
		s.guard = time.AfterFunc(after, s.checkMemory)
	}
}

// checkMemory holds all processes together to the limit, whether or not anyone waits for them.
func (s *session) checkMemory() {
	s.box.mutex.Lock()
	defer s.box.mutex.Unlock()
	s.guard = nil
	if len(s.processes) == 0 {
		return
	}
	wait, isOver := 10*sandbox.CheckInterval, false
	if s.box.watchesProc() {
		wait, isOver = sandbox.CheckInterval, s.sampleProc() && !s.group.Has(cgroup.Memory)
	}
	if s.group.CountsSocketsApart() {
		var hasSockets bool
		if isOver, hasSockets = s.group.IsOverWithSockets(); hasSockets {
			wait = sandbox.CheckInterval
		}
	}
	if victim := s.victim(); isOver && victim != nil {
		if victim.killedFor != 0 { // what an interpreter's earlier steps had started has outlived it
			victim.killedFor, victim.part = 0, 0
		}
		victim.kill(sandbox.OutOfMemory)
	}
	s.watchMemory(wait)
}

// victim is the process in the foreground, or else the newest. It is nil while the last one is still dying.
func (s *session) victim() *process {
	const timeToDie = 10 * sandbox.CheckInterval
	if slices.ContainsFunc(s.processes, func(p *process) bool { return time.Since(p.killedAt) < timeToDie }) {
		return nil
	}
	if p := s.foreground; p != nil && p.killedFor == 0 {
		return p
	}
	for _, p := range slices.Backward(s.processes) {
		if p.killedFor == 0 || p.part != 0 {
			return p
		}
	}
	return nil
}
