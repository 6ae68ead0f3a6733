package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

func (s *session) runc(_ context.Context, program string, limits *cgroupPlace) (contender, error) {
	r, err := s.newRuntime([]string{program}, limits, os.Geteuid() != 0)
	return contender{name: "runc", enforces: "namespaces, a short seccomp denylist, " + limits.String(), every: slow,
		wrap: r.wrap}, err
}

func (s *session) runsc(_ context.Context, program string, limits *cgroupPlace) (contender, error) {
	argv := []string{program, "--network=none"}
	if os.Geteuid() != 0 {
		argv, limits = append(argv, "--rootless"), nil // it would ignore a cgroup that it cannot make
	}
	if limits == nil {
		argv = append(argv, "--ignore-cgroups")
	}
	r, err := s.newRuntime(argv, limits, false)
	return contender{name: "runsc", enforces: "gVisor's kernel, " + limits.String(), every: verySlow, wrap: r.wrap}, err
}

// An ociRuntime runs commands from bundles that show the host's /usr.
type ociRuntime struct {
	argv          []string
	dir           string
	limits        *cgroupPlace
	userNamespace bool
	runs          atomic.Int64
}

func (s *session) newRuntime(argv []string, limits *cgroupPlace, userNamespace bool) (*ociRuntime, error) {
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	r := &ociRuntime{argv: append(argv, "--root", filepath.Join(dir, "state")), dir: dir, limits: limits,
		userNamespace: userNamespace}
	s.undo = append(s.undo, r.removeContainers)
	for _, name := range [...]string{"usr", "proc", "dev", "tmp", "etc"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, "root", name), 0o755))
	}
	for _, name := range [...]string{"bin", "lib", "lib64"} {
		err = errors.Join(err, os.Symlink("usr/"+name, filepath.Join(dir, "root", name)))
	}
	// Whatever the umask; and runc gives a tmpfs the mode of its mount point.
	return r, errors.Join(err, os.Chmod(filepath.Join(dir, "root"), 0o755),
		os.Chmod(filepath.Join(dir, "root/tmp"), 0o777|os.ModeSticky))
}

// wrap writes a bundle for each run, since each needs a cgroup of its own. That is not timed.
func (r *ociRuntime) wrap(command []string) ([]string, error) {
	command, err := after(nil)(command)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("bench-%d-%s-%d", os.Getpid(), filepath.Base(r.dir), r.runs.Add(1))
	bundle := filepath.Join(r.dir, id)
	config, err := json.Marshal(r.config(id, command))
	if err == nil {
		err = errors.Join(os.Mkdir(bundle, 0o700), os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600))
	}
	return slices.Concat(r.argv, []string{"run", "--bundle", bundle, id}), err
}

func (r *ociRuntime) config(id string, command []string) any {
	type object = map[string]any
	mounts := []object{
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": []string{"nosuid", "mode=755"}},
		{"destination": "/usr", "type": "bind", "source": "/usr", "options": []string{"rbind", "ro"}},
	}
	for _, dir := range [...]string{"/tmp", "/dev/shm"} {
		mounts = append(mounts, object{"destination": dir, "type": "tmpfs", "source": "tmpfs",
			"options": []string{"mode=1777", "size=" + tmpfsSize}})
	}
	namespaces := []object{{"type": "mount"}, {"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}}
	linux := object{"seccomp": object{
		"defaultAction": "SCMP_ACT_ALLOW",
		"syscalls":      []object{{"names": deniedCalls(), "action": "SCMP_ACT_ERRNO"}},
	}}
	user := 65534
	if os.Geteuid() != 0 {
		user = 0 // the only one that is mapped
	}
	if r.userNamespace {
		namespaces = append(namespaces, object{"type": "user"})
		linux["uidMappings"] = []object{{"containerID": 0, "hostID": os.Geteuid(), "size": 1}}
		linux["gidMappings"] = []object{{"containerID": 0, "hostID": os.Getegid(), "size": 1}}
	}
	linux["namespaces"] = namespaces
	if r.limits != nil {
		linux["cgroupsPath"] = path.Join(r.limits.v2, id) // on v1 it is relative: under this process's own
		linux["resources"] = object{
			"memory": object{"limit": memoryLimit}, "pids": object{"limit": pidsLimit},
			"cpu": object{"quota": 100_000, "period": 100_000},
		}
	}
	return object{
		"ociVersion": "1.0.2", "root": object{"path": filepath.Join(r.dir, "root"), "readonly": true}, "mounts": mounts,
		"linux": linux,
		"process": object{
			"args": command, "cwd": "/tmp", "env": []string{"PATH=/usr/bin"}, "user": object{"uid": user, "gid": user},
			"noNewPrivileges": true, "capabilities": object{},
		},
	}
}

// removeContainers deletes those whose runtime was killed.
func (r *ociRuntime) removeContainers() (err error) {
	state := filepath.Join(r.dir, "state")
	_ = unix.Unmount(filepath.Join(state, "null-netns"), unix.MNT_DETACH) // newer versions of runsc keep one
	left, _ := filepath.Glob(filepath.Join(state, "bench-*"))
	for _, entry := range left {
		id := containerID(filepath.Base(entry))
		if !exists(entry) || id == "" {
			continue
		}
		if _, failed := (process{argv: slices.Concat(r.argv,
			[]string{"delete", "--force", id})}).run(context.Background()); failed != nil {
			err = errors.Join(err, fmt.Errorf("cannot delete the container %s: %w", id, failed))
		}
	}
	return err
}

// containerID reads an entry of a state directory: runc's ID, or runsc's ID[_sandbox:ID].state.
func containerID(entry string) string {
	if extension := path.Ext(entry); extension != "" && extension != ".state" {
		return ""
	}
	if end := strings.IndexAny(entry, "_."); end >= 0 {
		return entry[:end]
	}
	return entry
}
