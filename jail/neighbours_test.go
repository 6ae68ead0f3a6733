package jail_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// The kernel counts these for each user. Without its wall, no probe takes more than a quarter.

func hostSetting(t *testing.T, name string) int {
	t.Helper()
	value, err := strconv.Atoi(strings.TrimSpace(testenv.Content(t, "/proc/sys/"+name)))
	testenv.Check(t, err)
	return value
}

func ownLimit(t *testing.T, resource int) (limit unix.Rlimit) {
	t.Helper()
	testenv.Check(t, unix.Getrlimit(resource, &limit))
	return limit
}

func TestWallShareOfInotify(t *testing.T) {
	instances, watches := hostSetting(t, "fs/inotify/max_user_instances")/8, hostSetting(t, "fs/inotify/max_user_watches")/8
	probeEveryRoute(t, jail.Spec{}, fmt.Sprintf(`
same([int(read("/proc/sys/user/max_inotify_" + kind)) for kind in ("instances", "watches")], [%d, %d])
refused((EROFS, EACCES), write, "/proc/sys/user/max_inotify_instances", b"1")
if %[1]d < 512:
    same(sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range(%[1]d + 2)), %[1]d)
`, instances, watches), gvisorRoute, microvmRoute) // whose kernels have their own
}

// It is not parallel, nor are its routes: the host has room for only nine message queues.
func TestWallShareOfQuotas(t *testing.T) {
	var code strings.Builder
	for _, resource := range []int{unix.RLIMIT_SIGPENDING, unix.RLIMIT_MSGQUEUE, unix.RLIMIT_MEMLOCK} {
		if whole := ownLimit(t, resource).Cur; whole != unix.RLIM_INFINITY {
			fmt.Fprintf(&code, "assert 0 < resource.getrlimit(%d)[1] <= %d, %[1]d\n", resource, max(whole/4, 64<<10))
		}
	}
	fmt.Fprintf(&code, `
def queue(name):
    syscall(%d, name, os.O_CREAT | os.O_RDWR, 0o600)
queue(b"a")
queue(b"b")
refused((errno.EMFILE,), queue, b"c")
for name in b"a", b"b":
    syscall(%d, name)
`, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)
	inTurn(t, func(t *testing.T, via route) { via.probe(t, jail.Spec{}, code.String()) }, gvisorRoute, microvmRoute)
}

// A limit on the template would be one for all of its jobs together.
func TestWarmJobsHaveAShareEach(t *testing.T) {
	pool, marker := warmPool(t, jail.Spec{}, 2), uniqueSeconds()
	take := probePrelude + fmt.Sprintf("for name in b'a', b'b': syscall(%d, name, os.O_CREAT | os.O_RDWR, 0o600)\n", unix.SYS_MQ_OPEN)
	submitAsync(t.Context(), pool, jail.Job{Code: take + "subprocess.run(['sleep', '" + marker + "'])"})
	awaitSleeper(t, marker)
	wantOutput(t, submit(t, pool, jail.Job{Code: take}), "")
}

// It is not parallel: until it ends, no program in a jail can pass a descriptor.
func TestDescriptorsInFlightStopNoOtherJail(t *testing.T) {
	wantOutput(t, submit(t, openSession(t, jail.Spec{}), jail.Job{Code: probePrelude + `
a, b = socket.socketpair()
refused((errno.ETOOMANYREFS,), lambda: [socket.send_fds(a, [b"x"], [0] * 250) for _ in range(20)])`}), "")
	inTurn(t, func(t *testing.T, via route) { via.probe(t, jail.Spec{}, "") })
}

func TestWallNoLeases(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		via.probe(t, jail.Spec{Volumes: volume(testenv.Tree(t, map[string]string{"file": ""}), "/data", "")}, fmt.Sprintf(`
import fcntl
file = os.open("/data/file", os.O_RDONLY)
for command in %d, %d, 1 << 32 | %[1]d:
    refused((EPERM,), syscall, %[3]d, file, command, fcntl.F_RDLCK)
fcntl.lockf(file, fcntl.LOCK_SH)
`, unix.F_SETLEASE, unix.F_SETDELEG, unix.SYS_FCNTL))
	})
}

func TestLimitMemoryInSockets(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Limits: jail.Limits{Memory: 32 << 20}})(`
server, held, total = socket.create_server(("127.0.0.1", 0)), [], 0
while total < 96 << 20 and len(held) < 3000:
    sender = socket.create_connection(server.getsockname())
    held += sender, server.accept()[0]
    sender.setblocking(False)
    try:
        while True:
            total += sender.send(bytes(65536))
    except BlockingIOError:
        pass
if total > 48 << 20:
    time.sleep(float(os.environ["PATIENCE"]) / 8)
    print(total >> 20, "MiB")`)
		if result.EnforcedBy.Memory == "fallback" {
			t.Skip("only a cgroup counts what the kernel holds")
		}
		if result.Status != jail.StatusOutOfMemory {
			wantOutput(t, result, "")
		}
	})
}

func TestCallersLimitsAreNotInherited(t *testing.T) {
	if ownLimit(t, unix.RLIMIT_STACK).Max < 16<<20 {
		t.Skip("the hard limit on the stack is low")
	}
	lowered := map[int]uint64{unix.RLIMIT_STACK: 2 << 20, unix.RLIMIT_FSIZE: 1 << 30, unix.RLIMIT_CPU: 9999}
	inChildren(t, nil, func(t *testing.T, via route) {
		for resource, soft := range lowered {
			testenv.Check(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: soft, Max: ownLimit(t, resource).Max}))
		}
		const noRandomAddresses = 0x40000
		// Any thread may fork a pool's template. With cgo, Go can reach only this one, which forks the others.
		_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PERSONALITY, noRandomAddresses, 0, 0)
		runtime.LockOSThread()
		_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, noRandomAddresses, 0, 0)
		via.probe(t, jail.Spec{}, `
soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
same(soft, 8 << 20)
resource.setrlimit(resource.RLIMIT_STACK, (16 << 20, hard))
for kind in resource.RLIMIT_FSIZE, resource.RLIMIT_CPU:
    same(*resource.getrlimit(kind))
assert not os.path.exists("/proc/self/personality") or int(read("/proc/self/personality"), 16) == 0
`)
	})
}
