package namespaces

import "github.com/gojail/gojail/internal/sandbox/cgroup"

// No kill frees the memory that files hold, and with none left a session could not even run rm. So its
// cgroup starts a little short of the limit, and gets some of the rest each time that it has run out.

// withoutHeadroom is the limit that a session's cgroup usually has.
func withoutHeadroom(limit int64) int64 { return limit - min(max(limit/32, 3<<20), 32<<20, limit/8) }

// lendHeadroom comes before a process, and also takes back what is no longer needed. The caller holds the mutex.
func (s *session) lendHeadroom() {
	const forACommand = 3 << 19
	limit, now := s.box.plan.Limits.Memory, s.group.MemoryLimit()
	if usual := withoutHeadroom(limit); s.group.Has(cgroup.Memory) && (s.hasRunOut || now > usual) {
		if !s.hasRunOut {
			limit = now
		}
		s.group.MoveMemoryLimit(min(max(s.group.MemoryInUse()+forACommand, usual), limit))
	}
	s.hasRunOut = false
}
