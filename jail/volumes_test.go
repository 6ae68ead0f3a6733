package jail_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func TestVolumePaths(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"données, a:b\\/é f.txt": "1", "real/inner/": "", "real/file": "2", "link": "-> real/inner", "file": "wrong"})
	t.Chdir(dir)
	for _, mode := range []jail.Mode{jail.ReadOnly, jail.ReadWrite, jail.CopyOnWrite} {
		t.Run(string(mode), func(t *testing.T) {
			volumes := slices.Concat(
				volume("données, a:b\\", "/à b:c,d/", mode), volume("./données, a:b\\/é f.txt", "/tmp/in/file", mode),
				volume("link/../file", "/etc/hosts", mode), volume("real", "", mode))
			wantOutput(t, mustRun(t, jail.Spec{Volumes: volumes, Command: []string{"cat", "/à b:c,d/é f.txt", "in/file", "/etc/hosts", dir + "/real/file"}}), "1122")
		})
	}
}

func TestWritableVolume(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"work/private": "old", "work/gone": "", "single": "old"})
	testenv.Check(t, os.Chmod(dir+"/work/private", 0o600))
	testenv.Check(t, os.Chmod(dir+"/work", 0o700))
	result := mustRun(t, jail.Spec{
		Volumes: append(volume(dir+"/work", "/work", jail.ReadWrite), volume(dir+"/single", "/single", jail.ReadWrite)...), Dir: "/work", User: "1000:50",
		Command: shell("printf er >> private; printf new > /single; rm gone; mkdir sub; printf made > sub/new; stat -c %u:%g private"),
	})
	wantOutput(t, result, "1000:50\n")
	if got := testenv.Content(t, dir, "work/private") + testenv.Content(t, dir, "single") + testenv.Content(t, dir, "work/sub/new"); got != "oldernewmade" || pathExists(dir, "work/gone") {
		t.Errorf("the host has %q", got)
	}
	info, err := os.Stat(dir + "/work/sub/new")
	testenv.Check(t, err)
	if stat := info.Sys().(*syscall.Stat_t); int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid() || info.Mode() != 0o644 {
		t.Errorf("a new file is %d:%d, %v", stat.Uid, stat.Gid, info.Mode())
	}
}

func wantChanges(t *testing.T, result jail.Result, want ...string) {
	t.Helper()
	var changes []string
	for _, change := range result.Changes {
		changes = append(changes, change.Path+" "+change.Kind)
	}
	if slices.Sort(changes); !slices.Equal(changes, want) {
		t.Errorf("the changes are\n%s", strings.Join(changes, "\n"))
	}
}

func TestCopyOnWriteVolume(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{
		"work/edit": "old", "work/gone": "", "work/mode": "", "work/same": "", "work/from": "", "work/deep/er/file": "", "edited": "old", "unedited": "old",
	})
	before := testenv.Snapshot(t, dir)
	result := mustRun(t, jail.Spec{
		Volumes: slices.Concat(volume(dir+"/work", "/work", jail.CopyOnWrite), volume(dir+"/edited", "/edited", jail.CopyOnWrite), volume(dir+"/unedited", "/unedited", jail.CopyOnWrite)),
		Dir:     "/work", Command: shell(`echo er >> edit; rm gone; chmod 600 mode; mv from to; mkdir locked; touch deep/er/new brief locked/in
			rm brief; chmod 0 locked; ln -s /etc link; printf new > /edited; cat edit same /edited /unedited`),
	})
	wantOutput(t, result, "older\nnewold")
	wantChanges(t, result, "/edited modified", "/work/deep/er/new added", "/work/edit modified", "/work/from deleted", "/work/gone deleted",
		"/work/link added", "/work/locked added", "/work/locked/in added", "/work/mode modified", "/work/to added")
	if after := testenv.Snapshot(t, dir); after != before {
		t.Errorf("the host changed from\n%sto\n%s", before, after)
	}
}

func TestCopyOnWriteDirectories(t *testing.T) {
	t.Parallel()
	inMemory, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	testenv.Check(t, err)
	defer unix.Close(inMemory)
	if unix.Fsetxattr(inMemory, "user.test", []byte("y"), 0) != nil {
		t.Skip("before Linux 6.6, tmpfs has no user attributes, with which an overlay marks a removed directory")
	}
	dir := testenv.Tree(t, map[string]string{"tree/leaf": "", "redone/old": "", "redone/kept": "", "becomes-dir": ""})
	result := mustRun(t, jail.Spec{
		Volumes: volume(dir, "/work", jail.CopyOnWrite), Dir: "/work",
		Command: shell("rm -r tree redone becomes-dir; mkdir redone becomes-dir; touch redone/kept; ls redone"),
	})
	wantOutput(t, result, "kept\n")
	wantChanges(t, result, "/work/becomes-dir modified", "/work/redone/kept modified", "/work/redone/old deleted", "/work/tree deleted")
}

func TestResultsSurviveOutOfMemory(t *testing.T) {
	t.Parallel()
	result := mustRun(t, jail.Spec{
		Volumes: volume(t.TempDir(), "/work", jail.CopyOnWrite), Limits: jail.Limits{Memory: 32 << 20},
		Command: shell("echo log > out/log; head -c 50000000 /dev/zero > /work/big; sleep " + uniqueSeconds()),
	})
	if wantEnd(t, result, jail.StatusOutOfMemory, 137); len(result.Files) != 1 || len(result.Changes) != 1 {
		t.Error(describe(result))
	}
}

func TestNestedVolumesInAnyOrder(t *testing.T) {
	t.Parallel()
	outer := testenv.Tree(t, map[string]string{"ro/rw/": "", "ro/covered": "", "scratch/": ""})
	middle, inner := testenv.Tree(t, map[string]string{"rw/": ""}), t.TempDir()
	result := mustRun(t, jail.Spec{
		Volumes: slices.Concat(volume(inner, "/a/ro/rw", jail.ReadWrite), volume(middle, "/a/ro", ""), volume(outer, "/a", jail.ReadWrite)),
		Tmpfs:   []jail.Tmpfs{{Path: "/a/scratch"}},
		Command: shell("touch /a/x /a/ro/rw/y /a/scratch/z; touch /a/ro/no 2> /dev/null || ls /a/ro"),
	})
	if wantOutput(t, result, "rw\n"); !pathExists(outer, "x") || !pathExists(inner, "y") || pathExists(outer, "scratch/z") {
		t.Errorf("the host has\n%s%s", testenv.Snapshot(t, outer), testenv.Snapshot(t, inner))
	}
}

func TestAsManyVolumesAsAllowed(t *testing.T) {
	t.Parallel()
	dir, spec := testenv.Tree(t, map[string]string{"file": "x"}), jail.Spec{Command: shell("cat /v/*/file")}
	for i := range 100 {
		spec.Volumes = append(spec.Volumes, volume(dir, fmt.Sprint("/v/", i), jail.CopyOnWrite)...)
	}
	wantOutput(t, mustRun(t, spec), strings.Repeat("x", 100))
}

func TestMountPointIsNotReachedThroughALink(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"real/point/": "", "link": "-> real"})
	before := testenv.Snapshot(t, dir)
	for _, target := range []string{"/a/link", "/a/link/point", "/a/missing"} {
		result, _ := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, Volumes: append(volume(dir, "/a", ""), volume(t.TempDir(), target, "")...)})
		if wantEnd(t, result, jail.StatusError, 125); !strings.Contains(result.Message, target) {
			t.Error(result.Message)
		}
	}
	if testenv.Snapshot(t, dir) != before {
		t.Error("the host changed")
	}
}

// A pool resolves its volumes once, and an earlier job may have had the right to replace one.
func TestVolumeSourceIsNotFollowedLater(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"project/data/": "", "elsewhere/secret": "hunter2"})
	pool, err := jail.NewPool(t.Context(), patient(jail.Spec{
		Volumes: append(volume(dir+"/project", "/work", jail.ReadWrite), volume(dir+"/project/data", "/data", "")...),
	}), jail.PoolOptions{Jobs: 1})
	mustHaveRun(t, err)
	defer pool.Close()
	result, err := pool.Run(t.Context(), jail.Job{Command: shell("mv /work/data /work/moved; ln -s ../elsewhere /work/data")})
	mustHaveRun(t, err)
	wantOutput(t, result, "")
	for range 4 { // past the jails that were built ahead
		if result, _ := pool.Run(t.Context(), jail.Job{Command: []string{"cat", "/data/secret"}}); result.Stdout != "" {
			t.Fatalf("a job read what is in no volume: %s", describe(result))
		}
	}
}

func TestVolumeSubmounts(t *testing.T) {
	inChildren(t, testenv.OwnMounts(), func(t *testing.T, via route) {
		dir := testenv.Tree(t, map[string]string{"sub/covered": ""})
		testenv.Mount(t, dir+"/sub", "mode=777")
		testenv.Check(t, os.WriteFile(dir+"/sub/file", nil, 0o644))
		for _, mode := range []jail.Mode{jail.ReadOnly, jail.ReadWrite} {
			via.probe(t, jail.Spec{Volumes: volume(dir, "/v", mode)}, `
refused((EROFS,), write, "/v/sub/new")
same(os.listdir("/v/sub"), ["file"])`)
		}
		_, err := jail.Run(t.Context(), jail.Spec{Volumes: volume(dir, "/v", jail.CopyOnWrite), Command: shell(":")})
		_ = wantError[error](t, err, dir, "beneath")
	}, sessionRoute, gvisorRoute)
}

func TestVolumeOnReadOnlyMount(t *testing.T) {
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	dir := t.TempDir()
	testenv.Mount(t, dir, "mode=777")
	testenv.Check(t, unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	_, err := jail.Run(t.Context(), jail.Spec{Volumes: volume(dir, "/v", jail.ReadWrite), Command: []string{"touch", "/v/new"}})
	if pathExists(dir, "new") {
		t.Fatal("the jail wrote where the host may not")
	}
	_ = wantError[error](t, err, dir, "read-only")
}

func TestMountsDoNotPropagate(t *testing.T) {
	inChildren(t, testenv.OwnMounts(), func(t *testing.T, via route) {
		dir := t.TempDir()
		testenv.Mount(t, dir, "")
		testenv.Check(t, unix.Mount("", dir, "", unix.MS_SHARED, ""))
		testenv.Check(t, os.Mkdir(dir+"/jails", 0o755))
		testenv.Check(t, os.Mkdir(dir+"/hosts", 0o755))
		spec := jail.Spec{Volumes: volume(dir, "/v", ""), Tmpfs: []jail.Tmpfs{{Path: "/v/jails"}}}
		via.probeAfter(t, spec, func(int) {
			if mounts := procFile(os.Getpid(), "mounts"); strings.Contains(mounts, dir+"/jails") {
				t.Errorf("the jail's mount reached the host:\n%s", mounts)
			}
			testenv.Mount(t, dir+"/hosts", "")
			testenv.Check(t, os.WriteFile(dir+"/hosts/late", nil, 0o644))
		}, `same(os.listdir("/v/hosts"), [])`)
	}, sessionRoute, gvisorRoute, microvmRoute)
}
