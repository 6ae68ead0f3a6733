package vm

import (
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/front/doctor"
)

func service(options string) scene {
	return scene("exec systemd-run --quiet --pipe --wait --collect " + options + ` "$1"`)
}

// TestSystemd runs in a guest that has booted systemd. Its order matters: the first case needs
// a machine on which nothing has asked for the cpu controller yet.
func TestSystemd(t *testing.T) {
	needGuest(t)
	login := service("--uid test -p PAMName=sshd")
	desktop := scene(`exec systemd-run --user --quiet --scope "$1"`).within(login)
	const limitsNow = "; cat $cgroup/memory.max $cgroup/pids.max $cgroup/cpu.max; kill $supervisor; wait"
	wantReloadSurvived := func(t *testing.T, s scene, reload string) {
		if got := s.must(t, startJail+reload+limitsNow); got != "50331648\n9\n50000 100000" {
			t.Errorf("the limits after %s: %q", reload, got)
		}
	}

	t.Run("root in a service", func(t *testing.T) {
		if enabled := asIs.must(t, "cat /sys/fs/cgroup/cgroup.subtree_control"); strings.Contains(enabled, "cpu") {
			t.Fatalf("the controllers are enabled already: %s", enabled)
		}
		asIs.wantLimits(t, "")
		wantReloadSurvived(t, asIs, "systemctl daemon-reload")
		asIs.wantSweep(t)
		asIs.wantSkeleton(t)
	})
	t.Run("root's login", func(t *testing.T) { service("--uid root -p PAMName=sshd").wantLimits(t, "") })
	t.Run("a user's login", func(t *testing.T) {
		if own := login.must(t, "cat /proc/self/cgroup"); !strings.Contains(own, "/session-") {
			t.Fatalf("not a login session: %s", own)
		}
		login.wantLimits(t, "")
		wantReloadSurvived(t, login, "systemctl --user daemon-reload")
		login.wantLimits(t, "--cgroup-parent /user.slice/user-1000.slice/user@1000.service")
		login.wantSweep(t)
		if left := login.must(t, "gojail -- true & gojail -- true; wait $!; sleep 2; find /sys/fs/cgroup -name 'gojail-*'"); left != "" {
			t.Errorf("left behind: %s", left)
		}
		login.wantSkeleton(t)
		login.wantKeptWarm(t)
		const steps = `gojail --session s --timeout 0 -m 48m -- sh -c 'echo kept > a'
			gojail --session s -- sh -c 'head -c 60M /dev/zero > b' 2> /dev/null || echo $?
			gojail --session s --close -- sh -c 'rm b; cat a'; sleep 2; find /sys/fs/cgroup -name 'gojail-*'`
		if got := login.must(t, steps); got != "137\nkept" {
			t.Errorf("a session's steps: %q", got)
		}
	})
	t.Run("a desktop's terminal", func(t *testing.T) {
		desktop.wantLimits(t, "")
		wantReloadSurvived(t, desktop, "systemctl --user daemon-reload")
	})
	t.Run("a delegated service", func(t *testing.T) { service("--uid test -p Delegate=yes").wantLimits(t, "") })
	t.Run("a plain service", func(t *testing.T) { service("--uid test").wantFallback(t, "Delegate=yes") })
	t.Run("a login without the user's bus", func(t *testing.T) {
		scene(`bus=$XDG_RUNTIME_DIR/bus; mv $bus $bus.away; "$1" || :; mv $bus.away $bus`).within(login).wantFallback(t, "dbus-user-session")
	})
	t.Run("a hardened service", func(t *testing.T) {
		service("--uid test -p RestrictNamespaces=yes").wantRefusal(t, "remove RestrictNamespaces=")
	})
	t.Run("users without the cpu controller", func(t *testing.T) { // as before systemd 252
		const restart = "; systemctl daemon-reload; systemctl stop user@1000.service"
		const dir = "/etc/systemd/system/user@.service.d"
		change(t, "mkdir -p "+dir+`; printf '[Service]\nDelegate=\nDelegate=memory pids\n' >`+dir+"/10-old.conf"+restart, "rm -r "+dir+restart)
		report := login.doctor(t)
		check := checkNamed(t, report, "cgroups")
		if !report.OK || check.Status != doctor.Warning || report.EnforcedBy.Memory != "cgroup2" || report.EnforcedBy.CPU != "none" {
			t.Fatalf("%+v", report)
		}
		asIs.must(t, commandIn(t, check.Remedies)+restart)
		login.wantLimits(t, "")
	})
}
