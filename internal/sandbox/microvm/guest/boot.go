// Package guest is gojail as a microVM's init. It makes the guest a host like any other, and then builds the
// plan's box there with the default back end, as an ordinary user. So a program has all the usual walls inside the guest too.
package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// As with a jail's init, this is all that a program which embeds gojail needs to be one.
func init() {
	if len(os.Args) > 0 && os.Args[0] == pid1.GuestName && os.Getpid() == 1 {
		fmt.Fprintln(os.Stderr, "gojail:", live())
		os.Exit(1) // the kernel panics, and the monitor exits
	}
}

func live() error {
	for _, step := range [...]func() error{mountKernels, loadModules, tune, delegateCgroups} {
		if err := step(); err != nil {
			return err
		}
	}
	port, err := openPort()
	if err == nil {
		_, err = io.WriteString(port, wire.Hello)
	}
	if err != nil {
		return err
	}
	c := channel.New(port, newServer().serve)
	<-c.Done()
	return c.Err()
}

func mount(kind, source, target string, flags uintptr, options string) error {
	err := os.MkdirAll(target, 0o755)
	if err == nil {
		err = unix.Mount(source, target, kind, flags, options)
	}
	if err != nil {
		return fmt.Errorf("the kernel cannot mount %s at %s: %w", kind, target, err)
	}
	return nil
}

// mountKernels first leaves the initial root for a copy of it, since pivot_root refuses that one.
func mountKernels() error {
	return errors.Join(
		mount("", "/", "/next", unix.MS_BIND, ""), os.Chdir("/next"), mount("", ".", "/", unix.MS_MOVE, ""), unix.Chroot("."),
		mount("proc", "proc", "/proc", 0, ""), mount("sysfs", "sysfs", "/sys", 0, ""), mount("devtmpfs", "dev", "/dev", 0, ""),
		mount("cgroup2", "cgroup2", cgroups, 0, "nsdelegate"),
	)
}

func loadModules() error {
	names, _ := filepath.Glob(wire.Modules + "/*") // in order
	for _, name := range names {
		module, err := os.ReadFile(name)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil {
			return fmt.Errorf("the kernel refuses its module %s: %w", name, err)
		}
	}
	return os.RemoveAll(wire.Modules)
}

// tune lifts the quotas that the kernel derives from the size of a small machine.
func tune() error {
	const plenty = 1 << 20
	for name, value := range map[string]int{
		"vm/overcommit_memory": 1, // so that too large a request ends as on a large host: out of memory
		"kernel/threads-max":   2 * plenty, "kernel/pid_max": 4 * plenty, "fs/file-max": 4 * plenty,
		"fs/inotify/max_user_watches": plenty, "fs/inotify/max_user_instances": 1024, "fs/pipe-max-size": wire.MaxPipe,
		// Only some distributions' kernels have these.
		"kernel/unprivileged_userns_clone": 1, "kernel/apparmor_restrict_unprivileged_userns": 0,
	} {
		_ = os.WriteFile("/proc/sys/"+name, fmt.Append(nil, value), 0)
	}
	var err error
	for _, resource := range [...]int{unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC, unix.RLIMIT_SIGPENDING} {
		err = errors.Join(err, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: plenty, Max: plenty}))
	}
	return err
}

const cgroups = "/sys/fs/cgroup"

func delegateCgroups() error {
	if err := os.WriteFile(cgroups+"/cgroup.subtree_control", []byte("+memory +pids +cpu"), 0); err != nil {
		return fmt.Errorf("the kernel lacks the memory, pids or cpu controller of cgroup v2: %w", err)
	}
	return errors.Join(os.Chmod(cgroups, 0o755), os.Chown(cgroups, wire.User, wire.User), os.Chown(cgroups+"/cgroup.procs", wire.User, wire.User))
}

// openPort waits for the driver, which learns of its ports only after it has been loaded.
func openPort() (*os.File, error) {
	for begun := time.Now(); time.Since(begun) < 5*time.Second; time.Sleep(2 * time.Millisecond) {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			if port, err := os.OpenFile(ports[0], os.O_RDWR, 0); err == nil {
				return port, nil
			}
		}
	}
	return nil, errors.New("the kernel finds no virtio port: it needs ACPI, virtio_mmio and virtio_console")
}

// settle is the last that init does as root.
func settle(plan *wire.Plan) error {
	const options = "trans=virtio,version=9p2000.L,msize=512000,access=any,cache="
	now := unix.NsecToTimespec(plan.Now.UnixNano())
	err := errors.Join(unix.ClockSettime(unix.CLOCK_REALTIME, &now), mount("9p", wire.SystemExport, wire.SystemExport, 0, options+"loose"))
	if plan.HasVolumes {
		err = errors.Join(err, mount("9p", wire.VolumesExport, wire.VolumesExport, 0, options+"mmap"))
	}
	return errors.Join(err, syscall.Setgid(wire.User), syscall.Setuid(wire.User),
		unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) // or its files in /proc would stay root's
}
