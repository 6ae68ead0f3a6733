package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

const cgroupRoot = "/sys/fs/cgroup"

// ownCgroups hold this process and its jails, and nobody else's. Only cgroup v1 lets a
// process have such a thing for the asking.
var ownCgroups []string

func enterOwnCgroups() (leave func()) {
	enter := func(dir string) error { return os.WriteFile(dir+"/cgroup.procs", []byte("0"), 0) }
	membership, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if !slices.Contains([]string{"memory", "pids", "cpu", "cpuacct"}, strings.Split(fields[1], ",")[0]) {
			continue
		}
		if dir, err := os.MkdirTemp(filepath.Join(cgroupRoot, fields[1], fields[2]), "test-of-gojail-"); err == nil {
			must(enter(dir))
			ownCgroups = append(ownCgroups, dir)
		}
	}
	return func() {
		for _, dir := range ownCgroups {
			_ = enter(filepath.Dir(dir))
			for _, left := range slices.Backward(append([]string{dir}, jailCgroupsIn(dir)...)) {
				// A process that was told to end, such as tmux, may not have yet.
				for tries := 0; unix.Rmdir(left) == unix.EBUSY && tries < 100; tries++ {
					time.Sleep(50 * time.Millisecond)
				}
			}
		}
	}
}

func jailCgroupsIn(root string) (found []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if match, _ := filepath.Match("gojail-"+strings.Repeat("[0-9a-f]", 16), filepath.Base(path)); match && err == nil && entry.IsDir() {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// Cgroups lists those of this process's jails, where they can be told from others'.
func Cgroups() (found []string) {
	for _, dir := range ownCgroups {
		found = append(found, jailCgroupsIn(dir)...)
	}
	return found
}

// AbandonedCgroups lists the machine's that this user could remove, and no supervisor has locked.
func AbandonedCgroups() []string {
	if len(ownCgroups) > 0 {
		return Cgroups()
	}
	return slices.DeleteFunc(jailCgroupsIn(cgroupRoot), func(dir string) bool {
		file, err := os.Open(dir)
		if err != nil {
			return true
		}
		defer file.Close()
		return unix.Access(filepath.Dir(dir), unix.W_OK) != nil || unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
	})
}

// Descendants lists the processes beneath one, with the dead that nobody has reaped.
func Descendants(ancestor int) []int {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		var state string
		var parent int
		if _, err := fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &parent); err == nil {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[ancestor]
	for i := 0; i < len(found) && i < len(files); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// AwaitNoProcesses waits for every descendant to end, and reaps the orphans. No command may
// be running, so the test must not be a parallel one.
func AwaitNoProcesses(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, "every process of the jails to end", func() bool {
		for {
			if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
				return err == unix.ECHILD
			}
		}
	})
}
