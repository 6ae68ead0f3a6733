package cgroup

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

const prefix = "gojail-"

// A Group is one jail's cgroup in each of a Parent's hierarchies. Its owner holds a lock on
// each directory, which is how Sweep tells a new, empty cgroup from an abandoned one.
type Group struct {
	version int
	dirs    []lockedDirectory
	limits  Limits
	earlier counts // of the processes that have had it before
}

type lockedDirectory struct {
	directory
	fd int
}

// Limits are what a Group enforces.
type Limits struct {
	Memory int64
	Pids   int
	CPUs   float64
}

func randomSuffix() string { return strconv.FormatUint(rand.Uint64()|1<<63, 16) }

// Create makes a Group with limits. Under a Parent with no controller, it enforces nothing.
func (p *Parent) Create(limits Limits) (*Group, error) {
	g := &Group{version: p.Version, limits: Limits{CPUs: p.bandwidth}}
	for _, parent := range p.dirs {
		name, fd, err := createLocked(parent.path, g.entrance())
		if err != nil {
			g.Remove()
			return nil, err
		}
		g.dirs = append(g.dirs, lockedDirectory{directory{name, parent.has}, fd})
	}
	if err := g.Tighten(limits); err != nil {
		g.Remove()
		return nil, err
	}
	return g, nil
}

// createLocked starts again if a sweep takes the directory before it is locked. It takes a
// new name then: a second sweep may have the old directory open, and would remove its namesake.
func createLocked(parent, entrance string) (name string, fd int, err error) {
	for range 1000 {
		name = parent + "/" + prefix + randomSuffix()
		if err = unix.Mkdir(name, 0o755); err != nil {
			break
		}
		fd, err = lock(name)
		if err == nil {
			err = unix.Faccessat(fd, entrance, unix.F_OK, 0)
			if err == nil {
				return name, fd, nil
			}
			sysfile.Close(fd)
		}
		_ = unix.Rmdir(name)
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.ENODEV) {
			break
		}
	}
	return "", -1, &os.PathError{Op: "mkdir", Path: name, Err: cause(err)}
}

func lock(name string) (int, error) {
	fd, err := sysfile.Open(unix.AT_FDCWD, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		sysfile.Close(fd)
		return -1, err
	}
	return fd, nil
}

// dir returns the descriptor of the directory that has a controller, or -1.
func (g *Group) dir(controller Controllers) int {
	for _, dir := range g.dirs {
		if dir.has&controller != 0 {
			return dir.fd
		}
	}
	return -1
}

// Has reports whether the group has a controller.
func (g *Group) Has(controller Controllers) bool { return g.dir(controller) >= 0 }

// Tighten sets the limits that differ from the present ones. None may be higher than it was.
func (g *Group) Tighten(limits Limits) error {
	var errs [3]error
	if dir := g.dir(Memory); dir >= 0 && limits.Memory != g.limits.Memory {
		errs[0] = g.limitMemory(dir, limits.Memory)
	}
	if dir := g.dir(Pids); dir >= 0 && limits.Pids != g.limits.Pids {
		errs[1] = sysfile.Write(dir, "pids.max", strconv.Itoa(limits.Pids))
	}
	if dir := g.dir(CPU); dir >= 0 && limits.CPUs != g.limits.CPUs {
		errs[2] = g.limitCPU(dir, limits.CPUs)
	}
	g.limits = limits
	return errors.Join(errs[:]...)
}

func (g *Group) limitMemory(dir int, limit int64) error {
	bytes := strconv.FormatInt(limit, 10)
	if g.version == 1 {
		if err := sysfile.Write(dir, "memory.limit_in_bytes", bytes); err != nil {
			return err
		}
		if err := g.limitSockets(dir, limit); err != nil {
			return err
		}
		err := sysfile.Write(dir, "memory.memsw.limit_in_bytes", bytes)
		if errors.Is(err, unix.ENOENT) { // swap is not accounted: keep the pages out of it
			return sysfile.Write(dir, "memory.swappiness", "0")
		}
		return err
	}
	if err := sysfile.Write(dir, "memory.max", bytes); err != nil || g.limits.Memory != 0 {
		return err
	}
	if err := sysfile.Write(dir, "memory.swap.max", "0"); err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	// Without this, the parent of a killed child would carry on and exit 0.
	return sysfile.Write(dir, "memory.oom.group", "1")
}

func (g *Group) limitCPU(dir int, cpus float64) error {
	const periodMicros = 100_000 // the default on both versions
	quota := strconv.Itoa(int(cpus*periodMicros + 0.5))
	if g.version == 2 {
		return sysfile.Write(dir, "cpu.max", quota)
	}
	err := sysfile.Write(dir, "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) { // an ancestor's quota is lower, and applies
		return nil
	}
	return err
}

// Unthrottle lets killed processes die at once, where they would wait for their CPU quota.
func (g *Group) Unthrottle() {
	if dir := g.dir(CPU); dir >= 0 && g.version == 1 {
		_ = sysfile.Write(dir, "cpu.cfs_quota_us", "-1")
	} else if dir >= 0 && sysfile.Write(dir, "cgroup.kill", "1") == nil {
		_ = sysfile.Write(dir, "cpu.max", "max")
	}
}

// CloneTarget returns the descriptor for CLONE_INTO_CGROUP, or -1 on v1.
func (g *Group) CloneTarget() int {
	if g.version != 2 {
		return -1
	}
	return g.dir(Accounting)
}

// Entrances opens the files to which a single-threaded process writes "0" to join the group.
// On v1 these move only the writing thread, which spares the kernel an RCU grace period.
func (g *Group) Entrances() (fds []int, err error) {
	for _, dir := range g.dirs {
		fd, err := sysfile.Open(dir.fd, g.entrance(), unix.O_WRONLY)
		if err != nil {
			sysfile.Close(fds...)
			return nil, err
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

func (g *Group) entrance() string { return g.pick("tasks", "cgroup.procs") }

func (g *Group) pick(v1, v2 string) string {
	if g.version == 1 {
		return v1
	}
	return v2
}

// Remove deletes the group, whose processes must be dead or dying. What it cannot delete
// in a few seconds is left to a later Sweep.
func (g *Group) Remove() {
	const attempts = 300
	for _, dir := range slices.Backward(g.dirs) { // see Sweep
		for attempt := 0; dir.path != "" && unix.Rmdir(dir.path) == unix.EBUSY && attempt < attempts; attempt++ {
			pause(time.Duration(attempt+1) * 50 * time.Microsecond)
		}
		sysfile.Close(dir.fd)
	}
	g.dirs = nil
}

// pause sleeps for less than the millisecond that Go's timers take at least.
func pause(d time.Duration) {
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil)
}
