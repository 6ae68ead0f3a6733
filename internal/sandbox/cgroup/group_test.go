package cgroup

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/testenv"
)

var small = Limits{Memory: 32 << 20, Pids: 8, CPUs: 0.5}

// private returns a parent of real cgroups, out of the reach of other runs' sweeps.
func private(t *testing.T) *Parent {
	t.Helper()
	found, err := Find("")
	testenv.Check(t, err)
	if found.missing() != 0 {
		t.Skipf("this user has no cgroups here (%s); test/vm/run covers this", found.Why)
	}
	outer, err := found.Create(Limits{Memory: 256 << 20, Pids: 64, CPUs: 1})
	testenv.Check(t, err)
	t.Cleanup(outer.Remove)
	p := &Parent{Version: found.Version}
	for _, dir := range outer.dirs {
		p.dirs = append(p.dirs, dir.directory)
	}
	if p.Version == 2 {
		testenv.Check(t, host{root: p.dirs[0].path}.enableControllers("/"))
	}
	return p
}

func create(t *testing.T, p *Parent) *Group {
	t.Helper()
	g, err := p.Create(small)
	testenv.Check(t, err)
	t.Cleanup(g.Remove)
	return g
}

func children(t *testing.T, p *Parent) (n int) {
	t.Helper()
	for _, dir := range p.dirs {
		found, err := filepath.Glob(dir.path + "/*/cgroup.procs")
		testenv.Check(t, err)
		n += len(found)
	}
	return n / len(p.dirs)
}

// start runs a script in the group, which it joins as a jail's program does.
func start(t *testing.T, g *Group, script string) *exec.Cmd {
	t.Helper()
	entrances, err := g.Entrances()
	testenv.Check(t, err)
	command := exec.Command("/bin/sh", "-ec")
	for i, fd := range entrances {
		file := os.NewFile(uintptr(fd), "entrance")
		defer file.Close()
		command.ExtraFiles, script = append(command.ExtraFiles, file), "echo 0 >&"+strconv.Itoa(3+i)+"; "+script
	}
	command.Args = append(command.Args, script)
	testenv.Check(t, command.Start())
	return command
}

func TestLimitsAreWrittenAndTightened(t *testing.T) {
	g := create(t, private(t))
	for _, c := range []struct {
		limits            Limits
		memory, pids, cpu int64
	}{{small, 32 << 20, 8, 50_000}, {Limits{Memory: 16 << 20, Pids: 2, CPUs: 0.01}, 16 << 20, 2, 1000}} {
		testenv.Check(t, g.Tighten(c.limits))
		got := [...]int64{
			g.number(Memory, g.pick("memory.limit_in_bytes", "memory.max"), ""),
			g.number(Pids, "pids.max", ""), g.number(CPU, g.pick("cpu.cfs_quota_us", "cpu.max"), ""),
		}
		if got != [...]int64{c.memory, c.pids, c.cpu} {
			t.Errorf("%+v became %v", c.limits, got)
		}
		swap, err := sysfile.Read(g.dir(Memory), g.pick("memory.memsw.limit_in_bytes", "memory.swap.max"))
		if want := g.pick(strconv.FormatInt(c.memory, 10), "0"); err == nil && strings.TrimSpace(swap) != want {
			t.Errorf("the swap limit is %s, want %s", swap, want)
		}
	}
}

func TestOutOfMemoryIsNoticed(t *testing.T) {
	p := private(t)
	if p.Version == 1 { // which children inherit
		testenv.Check(t, os.WriteFile(pathWith(p, Memory)+"/memory.oom_control", []byte("1"), 0))
	}
	g := create(t, p)
	var told atomic.Bool
	stop, err := g.OnOOM(func() { told.Store(true) })
	testenv.Check(t, err)
	defer stop()
	if g.OOMKilled() {
		t.Fatal("out of memory before anything ran")
	}
	hog := start(t, g, "exec dd if=/dev/zero of=/dev/null bs=64M count=1")
	defer hog.Wait()         //nolint:errcheck // it is killed
	defer hog.Process.Kill() //nolint:errcheck // it should be dead already
	testenv.Eventually(t, "the kill", func() bool { return g.OOMKilled() && (p.Version == 2 || told.Load()) })
	if g.CPUTime() <= 0 || g.PeakMemory() > 2*small.Memory {
		t.Errorf("used %v and %d bytes", g.CPUTime(), g.PeakMemory())
	}
}

func pathWith(p *Parent, controller Controllers) string {
	for _, dir := range p.dirs {
		if dir.has&controller != 0 {
			return dir.path
		}
	}
	return ""
}

func TestRefusedForkIsNoticed(t *testing.T) {
	g := create(t, private(t))
	for _, pids := range []int{8, 1} {
		testenv.Check(t, g.Tighten(Limits{Memory: small.Memory, Pids: pids, CPUs: small.CPUs}))
		err := start(t, g, "exec timeout 30 true").Wait()
		if refused := pids == 1; (err != nil) != refused || (g.RefusedForks() > 0) != refused {
			t.Errorf("under a limit of %d: %v, %d refused forks", pids, err, g.RefusedForks())
		}
	}
}

func TestSweepTakesOnlyTheAbandoned(t *testing.T) {
	p := private(t)
	others := []string{"gojail-jobs.slice", "gojail-supervisor", "gojail-abc", "others-0123456789abcdef"}
	for _, dir := range p.dirs {
		for _, name := range others {
			testenv.Check(t, os.Mkdir(dir.path+"/"+name, 0o755))
			defer os.Remove(dir.path + "/" + name)
		}
	}
	create(t, p)
	// Another process takes over a group's locks, as if it had made the group.
	theirs, owner := create(t, p), exec.Command("sleep", "60")
	for _, dir := range theirs.dirs {
		owner.ExtraFiles = append(owner.ExtraFiles, os.NewFile(uintptr(dir.fd), dir.path))
	}
	theirs.dirs = nil
	testenv.Check(t, owner.Start())
	for _, file := range owner.ExtraFiles {
		file.Close()
	}
	p.Sweep(1)
	alive := children(t, p)
	testenv.Check(t, owner.Process.Kill())
	_ = owner.Wait()
	p.Sweep(1)
	if dead := children(t, p); alive != len(others)+2 || dead != len(others)+1 {
		t.Errorf("beside %d of others' and ours, %d cgroups while the owner lived and %d after", len(others), alive, dead)
	}
}

func TestCreateRacesSweep(t *testing.T) {
	p := private(t)
	var done atomic.Bool
	var sweepers sync.WaitGroup
	defer sweepers.Wait()
	defer done.Store(true)
	for range 3 {
		sweepers.Go(func() {
			for !done.Load() {
				p.Sweep(0)
			}
		})
	}
	rounds := 200
	if testing.Short() {
		rounds = 30
	}
	for range rounds {
		g := create(t, p)
		if children(t, p) != 1 || g.number(Pids, "pids.max", "") != 8 {
			t.Fatal("a sweep took a cgroup from its live owner")
		}
		g.Remove()
	}
	if n := children(t, p); n != 0 {
		t.Errorf("%d cgroups are left", n)
	}
}

func TestFailedCreateLeavesNothing(t *testing.T) {
	p := private(t)
	if _, err := p.Create(Limits{Memory: 1 << 20, Pids: -5, CPUs: 1}); err == nil || children(t, p) != 0 {
		t.Errorf("got %v, and %d cgroups", err, children(t, p))
	}
}
