// Package cgroup gives each jail cgroups of its own, on cgroup v2 or v1, and removes those
// that killed supervisors left. It changes no limit but a jail's, and moves no other process.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// Controllers is a set of the controllers that a jail uses.
type Controllers uint8

// The controllers.
const (
	Memory Controllers = 1 << iota
	Pids
	CPU
	Accounting // of CPU time: cpuacct on v1, and always there on v2

	Limiting = Memory | Pids | CPU
)

func controllerNames() []string { return []string{"memory", "pids", "cpu", "cpuacct"} }

func parseControllers(list, separator string) (set Controllers) {
	for name := range strings.SplitSeq(strings.TrimSpace(list), separator) {
		if i := slices.Index(controllerNames(), name); i >= 0 {
			set |= 1 << i
		}
	}
	return set
}

func (set Controllers) names() (names []string) {
	for i, name := range controllerNames() {
		if set&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// A Parent is where jails' cgroups go: a directory in each hierarchy that can be used.
type Parent struct {
	Version int
	Why     string // some controller is missing
	dirs    []directory

	bandwidth float64 // of a Group that is the parent, which its children need not repeat
}

type directory struct {
	path string
	has  Controllers
}

// Controllers returns those that this parent's children get.
func (p *Parent) Controllers() (set Controllers) {
	for _, dir := range p.dirs {
		set |= dir.has
	}
	return set
}

// TakesClones reports whether init can start a process straight in a child of this parent. In
// its user namespace it lacks root's right to another user's cgroups, such as a desktop's.
func (p *Parent) TakesClones() bool {
	if p.Version != 2 || len(p.dirs) == 0 {
		return false
	}
	var procs unix.Stat_t
	return os.Geteuid() != 0 || unix.Stat(p.dirs[0].path+"/cgroup.procs", &procs) == nil && procs.Uid == 0
}

func (p *Parent) missing() Controllers { return Limiting &^ p.Controllers() }

// A host is the part of a machine on which the choice of a Parent depends.
type host struct {
	root     string // where the hierarchies are mounted
	self     string // /proc/self
	systemd  string // exists if systemd is the init system
	writable func(name string) error
}

// Find chooses the parent: chosen, a path within the hierarchy, or else the nearest usable
// place to the caller's own cgroup. Only a chosen parent that is unusable is an error.
//
// Where v2 has no such place ready, Find tries to arrange one, which may move this process.
func Find(chosen string) (*Parent, error) {
	writable := func(name string) error { return unix.Access(name, unix.W_OK) }
	return host{"/sys/fs/cgroup", "/proc/self", "/run/systemd/system", writable}.find(chosen)
}

func (h host) find(chosen string) (*Parent, error) {
	within := ""
	if chosen != "" { // Clean also keeps ".." from leading out of the hierarchy.
		within = path.Clean("/" + strings.TrimPrefix(chosen+"/", h.root+"/"))
	}
	p := &Parent{Why: "this kernel has no cgroups"}
	if membership, err := sysfile.Read(unix.AT_FDCWD, h.self+"/cgroup"); err == nil {
		p = h.findV1(membership, within)
		if p == nil {
			p = h.findV2(ownV2(membership), within)
		}
	}
	if chosen != "" && p.missing() == Limiting {
		return nil, fmt.Errorf("--cgroup-parent %s cannot be used: %s", chosen, p.Why)
	}
	return p, nil
}

// findV1 returns nil if no controller of ours is on a v1 hierarchy.
func (h host) findV1(membership, chosen string) (p *Parent) {
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		names, own, _ := strings.Cut(rest, ":")
		has := parseControllers(names, ",")
		if has == 0 {
			continue
		}
		if p == nil {
			p = &Parent{Version: 1, Why: "a cgroup controller is not mounted"}
		}
		if chosen != "" {
			own = chosen
		}
		mount := h.root + "/" + names
		dir := path.Join(mount, path.Clean(own))
		err := h.writable(dir)
		if errors.Is(err, unix.ENOENT) && chosen == "" && h.isSubtreeMount(mount, own) {
			dir, err = mount, h.writable(mount)
		}
		if err != nil {
			p.Why = cannotCreate(dir, err)
			continue
		}
		p.dirs = append(p.dirs, directory{dir, has})
	}
	return p
}

func cannotCreate(dir string, err error) string {
	return "cannot create a cgroup in " + dir + ": " + err.Error()
}

// isSubtreeMount reports whether the mount shows only the cgroup own, as in a container
// without a cgroup namespace.
func (h host) isSubtreeMount(mount, own string) bool {
	mounts, _ := os.ReadFile(h.self + "/mountinfo")
	return strings.Contains(string(mounts), " "+own+" "+mount+" ")
}
