package namespaces

import "github.com/gojail/gojail/internal/sandbox/cgroup"

// No kill frees the memory that files hold, and with none left a session could not even run rm. So its
// cgroup starts a little short of the limit, and gets some of the rest each time that it has run out.

// headroom returns the limit that a session's cgroup usually has, and what a small command needs.
func (s *session) headroom() (usual, forACommand int64) {
	limit, scale := s.box.plan.Limits.Memory, int64(1)
	if s.box.plan.ReadsCold {
		scale = 2
	}
	forACommand = scale * 3 << 19
	return limit - min(max(limit/32, 2*forACommand), 32<<20, limit/8*scale), forACommand
}

// lendHeadroom comes before a process, and also takes back what is no longer needed. The caller holds the mutex.
func (s *session) lendHeadroom() {
	usual, forACommand := s.headroom()
	limit, now := s.box.plan.Limits.Memory, s.group.MemoryLimit()
	if s.group.Has(cgroup.Memory) && (s.hasRunOut || now > usual) {
		if !s.hasRunOut {
			limit = now
		}
		s.group.MoveMemoryLimit(min(max(s.group.MemoryInUse()+forACommand, usual), limit))
	}
	s.hasRunOut = false
}
