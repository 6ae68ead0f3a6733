package cgroup

import (
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

const (
	all     = "cpuset cpu io memory pids"
	slice   = "/user.slice/user-7.slice"
	manager = slice + "/user@7.service"
)

// madeUp returns a host on which only what lies beneath mine may be written.
func madeUp(t *testing.T, membership, mine string, files map[string]string) host {
	t.Helper()
	files = maps.Clone(files)
	files["self/cgroup"] = membership
	top := testenv.Tree(t, files)
	return host{root: top + "/fs", self: top + "/self", systemd: top + "/systemd", writable: func(name string) error {
		if _, err := os.Stat(name); err != nil {
			return unix.ENOENT
		}
		if mine == "" || !strings.HasPrefix(name+"/", path.Join(top, "fs", mine)+"/") {
			return unix.EACCES
		}
		return nil
	}}
}

// unified makes the files of a v2 hierarchy, from what each cgroup enables for its children.
func unified(enabled map[string]string, cgroups ...string) map[string]string {
	files := map[string]string{}
	for _, cgroup := range cgroups {
		for _, at := range lineage(cgroup) {
			files[path.Join("fs", at, "cgroup.subtree_control")] = enabled[at] + "\n"
			files[path.Join("fs", at, "cgroup.procs")] = ""
			if at != "/" {
				files[path.Join("fs", at, "cgroup.type")] = "domain\n"
			}
		}
	}
	return files
}

func describe(h host, p *Parent) string {
	var dirs []string
	for _, dir := range p.dirs {
		dirs = append(dirs, path.Join("/", strings.TrimPrefix(dir.path, h.root))+":"+strings.Join((dir.has&Limiting).names(), ","))
	}
	return strings.Join(dirs, " ")
}

func TestChoiceOnV2(t *testing.T) {
	const terminal = manager + "/app.slice/term.scope"
	for _, c := range []struct {
		name, own, mine string
		enabled         map[string]string
		threaded        string
		want, why       string
	}{
		{name: "the root, though it holds the caller", own: "/", mine: "/", enabled: map[string]string{"/": all}, want: "/:memory,pids,cpu"},
		{name: "the nearest ancestor", own: "/a/b/c", mine: "/", enabled: map[string]string{"/": all, "/a": all, "/a/b": all}, want: "/a/b:memory,pids,cpu"},
		{name: "past one that lacks cpu", own: "/a/b/c", mine: "/", enabled: map[string]string{"/": all, "/a": all, "/a/b": "cpuset memory pids"}, want: "/a:memory,pids,cpu"},
		{name: "past app.slice, whose cpu comes and goes", own: terminal, mine: manager, enabled: map[string]string{"/": all, manager: all, manager + "/app.slice": all}, want: manager + ":memory,pids,cpu"},
		{name: "not past what is writable", own: terminal, mine: manager, enabled: map[string]string{"/": all, slice: all, manager: "memory pids"}, want: manager + ":memory,pids", why: "lacks cpu"},
		{name: "not a threaded one", own: manager + "/a/b", mine: manager, enabled: map[string]string{manager + "/a": "cpu pids"}, threaded: manager + "/a", why: "lacks memory, pids, cpu"},
		{name: "nothing writable", own: "/system.slice/a.service", enabled: map[string]string{"/": all, "/system.slice": all}, why: "a.service: permission denied"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := unified(c.enabled, c.own)
			if c.threaded != "" {
				files["fs"+c.threaded+"/cgroup.type"] = "domain threaded\n"
			}
			h := madeUp(t, "0::"+c.own+"\n", c.mine, files)
			before := testenv.Snapshot(t, h.root)
			p, err := h.find("")
			testenv.Check(t, err)
			if got := describe(h, p); got != c.want || !strings.Contains(p.Why, c.why) {
				t.Errorf("got %q (%s), want %q (%s)", got, p.Why, c.want, c.why)
			}
			if testenv.Snapshot(t, h.root) != before {
				t.Error("the hierarchy was changed")
			}
		})
	}
}

func TestOutsideTheNamespace(t *testing.T) {
	for _, membership := range []string{"", "1:name=systemd:/\n", "0::/../other\n", "0::/..\n"} {
		h := madeUp(t, membership, "/", unified(map[string]string{"/": all}, "/other"))
		if p, err := h.find(""); err != nil || p.Controllers() != 0 || p.Why == "" {
			t.Errorf("%q: got %+v, %v", membership, p, err)
		}
	}
}

func TestOtherProcessesKeepControllersOff(t *testing.T) {
	files := unified(nil, "/job")
	files["fs/job/cgroup.controllers"], files["fs/job/cgroup.procs"] = "cpu pids\n", "0\n"
	h := madeUp(t, "0::/job\n", "/job", files)
	before := testenv.Snapshot(t, h.root)
	p, err := h.find("")
	if err != nil || !strings.Contains(p.Why, "holds other processes") || testenv.Snapshot(t, h.root) != before {
		t.Errorf("got %+v, %v, or a change", p, err)
	}
}

func TestChosenParentOnV2(t *testing.T) {
	files := unified(map[string]string{"/": all, "/mine": all, "/mine/jails": all}, "/mine/shell", "/mine/jails", "/mine/a.slice", "/theirs")
	files["fs/mine/a.slice/cgroup.controllers"] = all
	h := madeUp(t, "0::/mine/shell\n", "/mine", files)
	before := testenv.Snapshot(t, h.root)
	for _, chosen := range []string{"/mine/jails", "mine/jails/", h.root + "/mine/jails", "../../mine/jails"} {
		if p, err := h.find(chosen); err != nil || describe(h, p) != "/mine/jails:memory,pids,cpu" {
			t.Errorf("%s: got %+v, %v", chosen, p, err)
		}
	}
	for chosen, want := range map[string]string{"/theirs": "permission denied", "/mine/typo": "no such file", "/mine/a.slice": "lacks memory"} {
		if _, err := h.find(chosen); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", chosen, err, want)
		}
	}
	if testenv.Snapshot(t, h.root) != before {
		t.Error("the hierarchy was changed")
	}
	outside := madeUp(t, "0::/theirs\n", "/mine", files)
	if _, err := outside.find("/mine/jails"); err == nil || !strings.Contains(err.Error(), "/fs/cgroup.procs") {
		t.Errorf("want the common ancestor named, got %v", err)
	}
}

func TestChoiceOnV1(t *testing.T) {
	const membership = "5:cpuset:/\n4:memory:/docker/a:b\n3:cpu,cpuacct:/\n2:pids:/user\n1:name=systemd:/\n0::/\n"
	files := map[string]string{"fs/memory/docker/a:b/": "", "fs/cpu,cpuacct/jails/": "", "fs/pids/user/": "", "fs/pids/jails/": "", "fs/memory/jails/": "", "outside/": ""}
	for _, c := range []struct{ mine, chosen, want string }{
		{"/", "", "/memory/docker/a:b:memory /cpu,cpuacct:cpu /pids/user:pids"},
		{"/pids", "", "/pids/user:pids"},
		{"", "", ""},
		{"/", "jails", "/memory/jails:memory /cpu,cpuacct/jails:cpu /pids/jails:pids"},
	} {
		h := madeUp(t, membership, c.mine, files)
		if p, err := h.find(c.chosen); err != nil || p.Version != 1 || describe(h, p) != c.want {
			t.Errorf("%+v: got %+v, %v", c, p, err)
		}
	}
	if p, err := madeUp(t, membership, "/..", files).find("../../outside"); err == nil {
		t.Errorf("left the hierarchy: %+v", p)
	}
}

func TestV1InAContainerWithoutANamespace(t *testing.T) {
	h := madeUp(t, "4:memory:/docker/a\n2:pids:/docker/a\n", "/", map[string]string{"fs/memory/": "", "fs/pids/": ""})
	testenv.Check(t, os.WriteFile(h.self+"/mountinfo", []byte("1 2 0:3 /docker/a "+h.root+"/memory rw - cgroup cgroup rw,memory\n"), 0o644))
	if p, err := h.find(""); err != nil || describe(h, p) != "/memory:memory" {
		t.Errorf("got %+v, %v", p, err)
	}
}

func FuzzMembership(f *testing.F) {
	for _, seed := range []string{"0::/\n", "4:memory:/a\n0::/b", "0::/../..\n", "0::a", ":::", "3:cpu,cpuacct:/../x\n", "0:://a//\n"} {
		f.Add(seed, "")
		f.Add(seed, "../x")
	}
	f.Fuzz(func(t *testing.T, membership, chosen string) {
		if strings.Contains(membership, "session-") {
			t.Skip("would ask the real systemd")
		}
		h := madeUp(t, membership, "/..", unified(map[string]string{"/": all}, "/a"))
		if p, err := h.find(chosen); err == nil {
			for _, dir := range p.dirs {
				if !strings.HasPrefix(dir.path+"/", h.root+"/") {
					t.Errorf("%s is outside the hierarchy", dir.path)
				}
			}
		}
	})
}
