package cgroup

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// CountsSocketsApart reports whether TCP and UDP buffers lie outside the memory limit, as on v1.
// Their own limit only slows senders down, since the kernel lets every socket have some data.
func (g *Group) CountsSocketsApart() bool { return g.version == 1 && g.Has(Memory) }

// limitSockets also starts the count. Half leaves the program room to read what it was sent.
func (g *Group) limitSockets(dir int, memory int64) error {
	err := sysfile.Write(dir, "memory.kmem.tcp.limit_in_bytes", strconv.FormatInt(memory/2, 10))
	if errors.Is(err, unix.ENOENT) { // the kernel counts none of its own memory
		return nil
	}
	return err
}

// IsOverWithSockets reports whether the buffers and all other memory together are past the one limit.
func (g *Group) IsOverWithSockets() (isOver, hasSockets bool) {
	sockets := g.socketMemory()
	return sockets > 0 && sockets+g.unreclaimableMemory() > g.limits.Memory, sockets > 0
}

// socketMemory is what the buffers hold now, if CountsSocketsApart.
func (g *Group) socketMemory() int64 { return g.number(Memory, "memory.kmem.tcp.usage_in_bytes", "") }

// unreclaimableMemory is what processes and tmpfs files hold now, if CountsSocketsApart.
func (g *Group) unreclaimableMemory() int64 {
	stat, _ := sysfile.Read(g.dir(Memory), "memory.stat")
	return sysfile.Number(stat, "total_rss ") + sysfile.Number(stat, "total_shmem ")
}
