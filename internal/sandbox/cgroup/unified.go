package cgroup

import (
	"cmp"
	"math/bits"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// On cgroup v2, a cgroup that holds processes cannot give controllers to children, unless it
// is the machine's root. So jails go beside the caller's cgroup, or beside an ancestor of it.

func ownV2(membership string) string {
	_, rest, _ := strings.Cut("\n"+membership, "\n0::")
	own, _, _ := strings.Cut(rest, "\n")
	return own
}

// lineage lists a cgroup and its ancestors, nearest first.
func lineage(cgroup string) []string {
	all := []string{cgroup}
	for cgroup != "/" {
		cgroup = path.Dir(cgroup)
		all = append(all, cgroup)
	}
	return all
}

func (h host) dir(cgroup string) string { return path.Join(h.root, cgroup) }

func (h host) read(cgroup, file string) (string, error) {
	return sysfile.Read(unix.AT_FDCWD, h.dir(cgroup)+"/"+file)
}

func (h host) findV2(own, chosen string) *Parent {
	switch {
	case !path.IsAbs(own) || strings.HasPrefix(own+"/", "/../"):
		return &Parent{Why: "this process's cgroup is not under " + h.root}
	case chosen != "":
		return h.chosenV2(own, chosen)
	}
	p := h.nearestV2(own)
	if p.missing() == 0 {
		if p.dirs[0].path == h.root && h.hasSystemd() {
			_ = h.startSlice() // or cpu may go when the last user logs out
		}
		return p
	}
	moved, err := h.arrange(own)
	p = h.nearestV2(moved)
	if err != nil {
		p.Why = err.Error()
	}
	return p
}

// nearestV2 prefers a farther ancestor with more controllers to a nearer one with fewer.
func (h host) nearestV2(own string) *Parent {
	var best *Parent
	for _, at := range lineage(own) {
		if path.Base(at) == "app.slice" && isUserManager(path.Dir(at)) {
			continue // it has the cpu controller only while some application wants it
		}
		p := h.inspectV2(at)
		if best == nil || bits.OnesCount8(uint8(p.missing())) < bits.OnesCount8(uint8(best.missing())) {
			best = p
		}
		if best.missing() == 0 {
			break
		}
	}
	return best
}

func (h host) inspectV2(cgroup string) *Parent {
	p, dir := &Parent{Version: 2}, h.dir(cgroup)
	enabled, err := h.read(cgroup, "cgroup.subtree_control")
	if err == nil {
		err = h.mayMoveWithin(cgroup)
	}
	if err != nil {
		p.Why = cannotCreate(dir, cause(err))
		return p
	}
	has := parseControllers(enabled, " ")
	p.Why = dir + "/cgroup.subtree_control lacks " + strings.Join((Limiting&^has).names(), ", ")
	// Without memory, the others may have been enabled in a cgroup that holds processes,
	// whose children then cannot hold any.
	if has != 0 && has&Memory == 0 {
		if kind, err := h.read(cgroup, "cgroup.type"); err == nil && kind != "domain\n" {
			p.Why, has = dir+" is threaded", 0
		}
	}
	if has != 0 {
		p.dirs = []directory{{dir, has | Accounting}}
	}
	return p
}

func cause(err error) error {
	if failed, ok := err.(*os.PathError); ok { //nolint:errorlint // only the outermost repeats the path
		return failed.Err
	}
	return err
}

// mayMoveWithin checks the rights that it takes to make a cgroup beneath this one, and to
// start a process there from anywhere else beneath it.
func (h host) mayMoveWithin(cgroup string) error {
	if err := h.writable(h.dir(cgroup)); err != nil {
		return err
	}
	return h.writable(h.dir(cgroup) + "/cgroup.procs")
}

func (h host) chosenV2(own, chosen string) *Parent {
	p := h.inspectV2(chosen)
	// systemd would take back what we enabled in a slice.
	if p.missing() != 0 && h.mayMoveWithin(chosen) == nil && path.Ext(chosen) != ".slice" {
		err := h.enableControllers(chosen)
		p = h.inspectV2(chosen)
		if err != nil {
			p.Why = err.Error()
		}
	}
	if p.missing() == Limiting || h.mayMoveWithin(commonAncestor(own, chosen)) == nil {
		return p
	}
	if isLoginSession(own) {
		if moved, err := joinUserManager(); err == nil && h.mayMoveWithin(commonAncestor(moved, chosen)) == nil {
			return p
		}
	}
	return &Parent{Version: 2, Why: "to start a process there from " + own + ", this user must be able to write " +
		h.dir(commonAncestor(own, chosen)) + "/cgroup.procs"}
}

func commonAncestor(a, b string) string {
	for a != "/" && !strings.HasPrefix(b+"/", a+"/") {
		a = path.Dir(a)
	}
	return a
}

// arrange is for a host that has no place ready. It asks whoever manages the cgroups: systemd,
// or this process if they were handed to it. It returns this process's cgroup, which may be new.
func (h host) arrange(own string) (string, error) {
	top := h.topmostWritable(own)
	switch {
	case top == "" && isLoginSession(own):
		moved, err := joinUserManager()
		return cmp.Or(moved, own), err
	case top == "" || isUserManager(top):
		return own, nil
	case top == "/" && h.hasSystemd():
		return own, h.startSlice()
	case top == own && h.holdsOnlyFamily(own):
		return h.stepAside(own)
	}
	return own, h.enableControllers(top)
}

func (h host) topmostWritable(own string) (top string) {
	for _, at := range lineage(own) {
		if h.mayMoveWithin(at) == nil {
			top = at
		}
	}
	return top
}

// inhabitants lists the processes that keep a cgroup from giving controllers to children.
func (h host) inhabitants(cgroup string) string {
	if _, err := h.read(cgroup, "cgroup.type"); err != nil { // only the machine's root has no type
		return ""
	}
	pids, _ := h.read(cgroup, "cgroup.procs")
	return pids
}

func (h host) holdsOnlyFamily(cgroup string) bool {
	pids, ours := strings.Fields(h.inhabitants(cgroup)), family()
	return len(pids) > 0 && !slices.ContainsFunc(pids, func(pid string) bool { return !slices.Contains(ours, pid) })
}

// stepAside moves this process, a service's or a container's only one, into a child of its
// cgroup. Whoever made the cgroup removes that child with it.
func (h host) stepAside(own string) (string, error) {
	leaf := path.Join(own, prefix+"supervisor")
	if err := os.MkdirAll(h.dir(leaf), 0o755); err != nil {
		return own, err
	}
	for _, pid := range family() {
		if err := sysfile.Write(unix.AT_FDCWD, h.dir(leaf)+"/cgroup.procs", pid); err != nil {
			_ = unix.Rmdir(h.dir(leaf))
			return own, err
		}
	}
	return leaf, h.enableControllers(own)
}

func (h host) enableControllers(cgroup string) error {
	// The kernel would accept pids and cpu here, and make the children unusable.
	if h.inhabitants(cgroup) != "" {
		return crowdedError(h.dir(cgroup))
	}
	available, _ := h.read(cgroup, "cgroup.controllers")
	for _, name := range parseControllers(available, " ").names() {
		if err := sysfile.Write(unix.AT_FDCWD, h.dir(cgroup)+"/cgroup.subtree_control", "+"+name); err != nil {
			return err
		}
	}
	return nil
}

type crowdedError string

func (dir crowdedError) Error() string {
	return string(dir) + " holds other processes, so it cannot have children with limits"
}
