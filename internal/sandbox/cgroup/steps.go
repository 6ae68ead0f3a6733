package cgroup

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sysfile"
)

// Subdivide makes a group the parent of others, which it bounds together. Any process of its own must be ending.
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
	// With a process there, some controllers would make it the root of threaded groups instead.
	for attempt := 0; g.number(Accounting, "cgroup.events", "populated ") != 0; attempt++ {
		if attempt == 600 {
			return nil, errors.New("the process that built the jail has not ended, as if stopped: start another session")
		}
		pause(time.Duration(attempt+1) * 50 * time.Microsecond)
	}
	return p, sysfile.Write(g.dirs[0].fd, "cgroup.subtree_control", "+"+strings.Join(controllers, " +"))
}

// SpareTheRest keeps the kernel from ending the whole group when it ends one process for memory.
func (g *Group) SpareTheRest() error {
	if g.version != 2 || !g.Has(Memory) {
		return nil
	}
	return sysfile.Write(g.dir(Memory), "memory.oom.group", "0")
}

// Names are those of its directories that programs look for.
func (g *Group) Names() (names []string) {
	for _, dir := range g.dirs {
		if dir.has&(Memory|CPU) != 0 {
			names = append(names, path.Base(dir.path))
		}
	}
	return names
}

// MemoryLimit is the present one.
func (g *Group) MemoryLimit() int64 { return g.limits.Memory }

// MemoryInUse has the cache of files in it.
func (g *Group) MemoryInUse() int64 {
	return g.number(Memory, g.pick("memory.usage_in_bytes", "memory.current"), "")
}

// MoveMemoryLimit raises or lowers it, if the kernel agrees.
func (g *Group) MoveMemoryLimit(limit int64) {
	dir := g.dir(Memory)
	if g.version == 1 && limit > g.limits.Memory { // this may never be the lower of the two
		_ = sysfile.Write(dir, "memory.memsw.limit_in_bytes", strconv.FormatInt(limit, 10))
	}
	if limit != g.limits.Memory && g.limitMemory(dir, limit) == nil {
		g.limits.Memory = limit
	}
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
		cpu: g.CPUTime(), peak: g.PeakMemory(), refusals: g.RefusedForks(), memory: g.MemoryInUse(),
	}
}
