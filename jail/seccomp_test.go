package jail_test

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/jail"
)

func TestAllowWidensTheFilterByOneCall(t *testing.T) {
	probeEachRoute(t, jail.Spec{Seccomp: jail.Seccomp{Allow: []string{"unshare"}}}, fmt.Sprintf(`
syscall(%d, 0)
refused((EPERM,), syscall, %d, -1)
`, unix.SYS_UNSHARE, unix.SYS_SETNS))
}

func TestTraceNamesDeniedCallsAndStillDeniesThem(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		result := via.probe(t, jail.Spec{Seccomp: jail.Seccomp{TraceDenied: true}}, fmt.Sprintf(`
for _ in range(3):
    refused((EPERM,), syscall, %d, 0)
os.waitpid(spawn(lambda: syscall(%d, -1)), 0)
refused((ENOSYS,), syscall, %d)
`, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_CLONE3))
		if !slices.Equal(result.DeniedSyscalls, []string{"unshare", "setns"}) {
			t.Errorf("denied: %q", result.DeniedSyscalls)
		}
		wantHint(t, result, "--allow-syscall unshare")
	}, gvisorRoute)
}

// The profile also denies calls that the set-up makes.
const lenientProfile = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
	{"names": ["mkdir", "mkdirat", "chdir", "timerfd_settime", "capset"], "action": "SCMP_ACT_ERRNO", "errnoRet": 18},
	{"names": ["sync"], "action": "SCMP_ACT_KILL_PROCESS"}]}`

func TestProfileReplacesTheAllowlist(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		for _, trace := range []bool{false, true} {
			spec := jail.Spec{Seccomp: jail.Seccomp{Profile: []byte(lenientProfile), TraceDenied: trace}}
			if via != shippedRoute { // which has no flag for files
				spec.Files = map[string][]byte{"dir/file": nil}
			}
			result := via.open(t, spec)(fmt.Sprintf(`syscall(%d, 0); refused((errno.EXDEV,), os.chdir, "dir"); print("held", flush=True); os.sync()`, unix.SYS_UNSHARE))
			wantEnd(t, result, jail.StatusSignaled, 128+int(unix.SIGSYS))
			if result.Stdout != "held\n" || slices.Contains(result.DeniedSyscalls, "chdir") != trace {
				t.Error(describe(result))
			}
		}
	}, gvisorRoute)
}

func TestProfileKeepsTheOtherWalls(t *testing.T) {
	spec := jail.Spec{Volumes: volume(t.TempDir(), "/work", jail.ReadWrite)}
	spec.Seccomp.Profile = []byte(lenientProfile)
	probeEachRoute(t, spec, noPrivileges+`
refused((EPERM,), os.open, "/work/file", os.O_CREAT, 0o4755)
refused((EPERM,), resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))
`, gvisorRoute)
}
