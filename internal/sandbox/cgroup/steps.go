package cgroup

import (
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sysfile"
)

// Subdivide makes a group the parent of others, which it bounds together. It must have no process of its own.
func (g *Group) Subdivide() (*Parent, error) {
	p := &Parent{Version: g.version, bandwidth: g.limits.CPUs}
	for _, dir := range g.dirs {
		p.dirs = append(p.dirs, dir.directory)
	}
	if g.version == 1 && g.Has(Memory) && g.number(Memory, "memory.use_hierarchy", "") == 0 {
		return p, sysfile.Write(g.dir(Memory), "memory.use_hierarchy", "1")
	}
	if g.version == 1 || len(g.dirs) == 0 {
		return p, nil
	}
	if err := g.SpareTheRest(); err != nil {
		return nil, err
	}
	controllers := (p.Controllers() & Limiting).names()
	return p, sysfile.Write(g.dirs[0].fd, "cgroup.subtree_control", "+"+strings.Join(controllers, " +"))
}

// SpareTheRest keeps the kernel from ending the whole group when it ends one process for memory.
func (g *Group) SpareTheRest() error {
	if g.version != 2 || !g.Has(Memory) {
		return nil
	}
	return sysfile.Write(g.dir(Memory), "memory.oom.group", "0")
}

type counts struct {
	cpu                    time.Duration
	memory, peak, refusals int64
}

// Recycle has the counts of an empty group start again. Besides the time, that saves memory: the kernel
// keeps a removed cgroup for as long as a file that was written in it, and charges it to the parent.
func (g *Group) Recycle() {
	if g.version == 1 && g.Has(Memory) {
		_ = sysfile.Write(g.dir(Memory), "memory.max_usage_in_bytes", "0")
	}
	g.earlier = counts{}
	g.earlier = counts{
		cpu: g.CPUTime(), peak: g.PeakMemory(), refusals: g.RefusedForks(),
		memory: g.number(Memory, g.pick("memory.usage_in_bytes", "memory.current"), ""),
	}
}
