package cgroup

import (
	"os"

	"github.com/gojail/gojail/internal/sysfile"
)

// At its limit, a group on v2 may keep reading the same few pages of files. The kernel finds one to evict
// each time, and so never calls that out of memory.

// IsSqueezed reports whether what cannot be evicted has all but filled the limit.
func (g *Group) IsSqueezed() bool {
	const little = 4 << 20
	stat, _ := sysfile.Read(g.dir(Memory), "memory.stat")
	held := g.number(Memory, "memory.current", "") - sysfile.Number(stat, "active_file ") - sysfile.Number(stat, "inactive_file ")
	return held > g.limits.Memory-min(little, g.limits.Memory/8)
}

// Reread is how many bytes of files the group has had to read again.
func (g *Group) Reread() int64 {
	return g.number(Memory, "memory.stat", "workingset_refault_file ") * int64(os.Getpagesize())
}
