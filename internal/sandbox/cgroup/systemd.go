package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

const systemdPatience = 10 * time.Second

func isUnit(cgroup, prefix, suffix string) bool {
	name := path.Base(cgroup)
	return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
}

func (h host) hasSystemd() bool { return unix.Access(h.systemd, unix.F_OK) == nil }

// isLoginSession recognises an ssh or console login, whose cgroup belongs to root.
func isLoginSession(cgroup string) bool { return isUnit(cgroup, "session-", ".scope") }

// isUserManager recognises the top of the cgroups that belong to a user.
func isUserManager(cgroup string) bool { return isUnit(cgroup, "user@", ".service") }

// joinUserManager asks the user's systemd to move this process into a scope of its own.
// From there, and not from a login session, it may put children into the cgroups that
// the user owns. It returns the new cgroup.
var joinUserManager = sync.OnceValues(func() (own string, err error) {
	pids := family()
	unit := prefix + "supervisor-" + randomSuffix() + ".scope"
	err = startUnit("--user", unit, func() bool {
		return !slices.ContainsFunc(pids, func(pid string) bool {
			membership, _ := sysfile.Read(unix.AT_FDCWD, "/proc/"+pid+"/cgroup")
			own = ownV2(membership)
			return path.Base(own) != unit
		})
	}, "PIDs au "+strconv.Itoa(len(pids))+" "+strings.Join(pids, " "), "Delegate b true", "Slice s -.slice",
		"CollectMode s inactive-or-failed")
	if err != nil {
		return "", fmt.Errorf("systemd did not delegate a cgroup to this login session: %w", err)
	}
	return own, nil
})

// startSlice has systemd enable the controllers in the root cgroup, which it does only while
// some unit needs them. The slice stays, empty, until the machine stops. Enabling them
// ourselves would last until the next daemon-reload.
func (h host) startSlice() error {
	const unit = "gojail.slice"
	started := func() bool { return unix.Access(h.dir(unit), unix.F_OK) == nil }
	if started() {
		return nil
	}
	enabled := func() bool { return started() && h.inspectV2("/").missing() == 0 }
	available, _ := h.read("/", "cgroup.controllers")
	if parseControllers(available, " ") != Limiting {
		enabled = started
	}
	err := startUnit("--system", unit, enabled, "CPUWeight t 100", "MemoryAccounting b true", "TasksAccounting b true")
	if err != nil && !enabled() {
		return fmt.Errorf("systemd did not enable the cgroup controllers: %w", err)
	}
	return nil
}

// startUnit starts a transient unit and waits until it is ready. Each property is a name, a
// D-Bus signature and a value, as busctl spells them.
func startUnit(manager, unit string, ready func() bool, properties ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	args := []string{
		manager, "--quiet", "call", "--", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
		strconv.Itoa(len(properties)),
	}
	for _, property := range properties {
		args = append(args, strings.Fields(property)...)
	}
	request := exec.CommandContext(ctx, busctl(), append(args, "0")...)
	// The caller's variables may name another user's bus, or one that systemd is not on.
	request.Env = []string{"XDG_RUNTIME_DIR=/run/user/" + strconv.Itoa(os.Geteuid())}
	output, err := request.CombinedOutput()
	if said := strings.TrimSpace(string(output)); err != nil && !strings.Contains(said, "already") { // another gojail's
		if said != "" {
			return errors.New("busctl: " + said)
		}
		return err
	}
	for ; !ready(); pause(200 * time.Microsecond) {
		if ctx.Err() != nil {
			return errors.New(unit + " did not start")
		}
	}
	return nil
}

// busctl does not need a PATH where the program is in its usual place.
func busctl() string {
	const usual = "/usr/bin/busctl"
	if unix.Access(usual, unix.X_OK) == nil {
		return usual
	}
	return path.Base(usual)
}
