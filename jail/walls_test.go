package jail_test

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// Each probe here is harmless if the wall that it tests is missing.

func TestWallNamespaces(t *testing.T) {
	var code strings.Builder
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		host, err := os.Readlink("/proc/self/ns/" + kind)
		testenv.Check(t, err)
		fmt.Fprintf(&code, "assert os.readlink('/proc/self/ns/%s') != %q, %[1]q\n", kind, host)
	}
	probeEachRoute(t, jail.Spec{}, code.String()+`
import re
for line in read("/proc/self/cgroup").splitlines():  # a step's lies beneath its session's
    assert re.fullmatch(r"/|(/gojail-[0-9a-f]{16}){1,2}", line.split(":", 2)[2]), line
`, gvisorRoute) // whose kernel is not the host's
}

func TestWallIdentity(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
same((os.getresuid(), os.getresgid()), ((65534,) * 3,) * 2)
assert set(os.getgroups()) <= {65534}
same(socket.gethostname(), "gojail")
refused((EPERM, errno.EINVAL), os.setuid, 0)
assert not os.access("/proc/slabinfo", os.R_OK), "only the host's root may read this"
`)
}

const noPrivileges = `
def unprivileged(pid):
    facts = status(pid)
    for kind in "CapInh", "CapPrm", "CapEff", "CapBnd":
        same((pid, kind, int(facts[kind], 16)), (pid, kind, 0))
    same(int(facts.get("CapAmb", "0"), 16), 0)
unprivileged("self")
same(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0), 1)  # PR_GET_NO_NEW_PRIVS
`

func TestWallPrivileges(t *testing.T) { probeEachRoute(t, jail.Spec{}, noPrivileges) }

func TestWallRootInsideIsOnlyANumber(t *testing.T) {
	probeEachRoute(t, jail.Spec{User: "0:0"}, noPrivileges+`
same((os.getuid(), os.getgid()), (0, 0))
refused((EROFS, EACCES), write, "/etc/passwd")
assert not os.access("/proc/slabinfo", os.R_OK)
`)
}

func TestWallEnvironment(t *testing.T) {
	probeEachRoute(t, jail.Spec{Env: []string{"GIVEN=a=b"}}, `
same((os.environ["GIVEN"], os.environ["HOME"], os.environ["LANG"], os.getcwd()), ("a=b", "/tmp", "C.UTF-8", "/tmp"))
assert not {"`+callersSecret+`", "XDG_STATE_HOME", "USER"} & set(os.environ), os.environ
for pid in pids():
    try:
        assert "hunter2" not in read(f"/proc/{pid}/environ"), pid
    except PermissionError:
        pass
`)
}

func TestWallDescriptors(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
same(sorted(os.listdir("/proc/self/fd")), ["0", "1", "2", "3"])  # the last is the listing's own
for fd in 0, 1, 2:
    assert stat.S_ISFIFO(os.fstat(fd).st_mode), fd
same(read("/dev/stdin"), "")
write("/dev/stdout", b"")
write("/dev/stderr", b"")
`)
}

func TestWallProcesses(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
assert set(pids()) <= {1, os.getpid()}, pids()
if os.getppid() != 0:  # A warm job's parent is the template, in a session that its own init leads.
    assert os.getsid(0) != 0, "the session's leader is outside"
refused((errno.ENXIO, ENOENT), read, "/dev/tty")
same(signal.pthread_sigmask(signal.SIG_BLOCK, []), set())
same({s for s in signal.valid_signals() if signal.getsignal(s) == signal.SIG_IGN}, {signal.SIGPIPE, signal.SIGXFSZ})  # by Python
`)
}

const initOutOfReach = noPrivileges + `
assert os.getppid() in (0, 1)
unprivileged(1)
init = status(1)
same((init["Threads"], init["NoNewPrivs"], init["Seccomp"]), ("1", "1", "2"))
refused((EACCES,), read, "/proc/1/mem")
refused((EACCES,), os.readlink, "/proc/1/fd/3")
refused((EPERM,), resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))
same(os.getpgrp(), os.getpid())
for number in range(1, 65):
    os.kill(1, number)
`

func TestWallInitIsOutOfReach(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, initOutOfReach, gvisorRoute) // whose /proc does not show all this
}

// The command's init is a fork of the command, where the library's is executed afresh.
func TestWallInitKeepsNothingOfTheCallers(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		via.probeAfter(t, jail.Spec{}, func(program int) {
			// Only root may read it.
			if environment := strings.Trim(procFile(parentOf(program), "environ"), "\x00"); environment != "" {
				t.Errorf("init has an environment of %d bytes", len(environment))
			}
		}, `same(read("/proc/1/cmdline").rstrip("\0"), "gojail-init")`)
	}, warmRoute, gvisorRoute, microvmRoute) // whose init does not come straight from the caller
}

// A warm job's parent is the template.
func TestWallSiblingsAreReapedAndEnded(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		seconds := uniqueSeconds()
		spec, marker := marked(jail.Spec{})
		// A sibling that is not reaped keeps its jail from ending, for as long as the template lives.
		alarm := time.AfterFunc(2*testenv.Patience(), func() {
			t.Error(testenv.Reached + ", and its jail does not end")
			for _, pid := range processesShowing(marker) {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		})
		t.Cleanup(func() { alarm.Stop() }) // after the pool is closed
		via.probe(t, spec, fmt.Sprintf(`
def sibling():
    return ctypes.PyDLL(None).syscall(*map(ctypes.c_long, (%d, %d, 0, 0, 0, 0)))
if (gone := sibling()) == 0:
    os._exit(0)
assert gone > 0
while gone in pids():
    time.sleep(0.01)
if sibling() == 0:
    os.execvp("sleep", ["sleep", "%s"])
time.sleep(0.05)
`, unix.SYS_CLONE, unix.CLONE_PARENT|int(unix.SIGCHLD), seconds))
		testenv.Eventually(t, "the sibling to end", func() bool { return len(processesWith(seconds)) == 0 })
	}, gvisorRoute)
}

func TestWallOrphansAreReaped(t *testing.T) {
	probeEachRoute(t, jail.Spec{Limits: jail.Limits{Pids: 16}}, `
for _ in range(24):
    os.waitpid(spawn(lambda: spawn(lambda: None)), 0)
    while set(pids()) - {1, os.getpid()}:
        time.sleep(0.001)
`)
}

func TestWallNothingOutlivesTheProgram(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		seconds := uniqueSeconds()
		via.probe(t, jail.Spec{}, `subprocess.Popen(["sleep", "`+seconds+`"], start_new_session=True)`)
		if left := processesWith(seconds); len(left) > 0 {
			t.Errorf("processes %v outlived the run", left)
		}
	})
}

func TestWallHostFilesAreHidden(t *testing.T) {
	secret := filepath.Join(testenv.Tree(t, map[string]string{"secret": "x"}), "secret")
	probeEachRoute(t, jail.Spec{}, fmt.Sprintf(`
for name in %q, "/etc/shadow", "/etc/ssl/private", "/etc/ssh", "/etc/machine-id", "/var/log", "/run", "/sys/kernel/security/lsm":
    for root in "", "/..", "/proc/self/root", "/proc/self/cwd/../..":
        refused((ENOENT,), os.lstat, root + name)
same([line.split(":")[0] for line in read("/etc/passwd").splitlines()], ["root", "nobody"])
`, secret))
}

func TestWallKernelFilesAreHidden(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
same(sorted(os.listdir("/dev")), "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())
same(os.listdir("/dev/pts"), ["ptmx"])
same([sorted(os.listdir(name)) for name in ("/sys", "/sys/devices", "/sys/fs")], [["devices", "fs"], ["system"], ["cgroup"]])
assert not os.path.exists("/sys/fs/cgroup/cgroup.procs")
same([point for point, _ in mounts()].count("/"), 1)
for name in "/proc/cmdline", "/proc/kallsyms", "/proc/keys":
    assert not os.path.exists(name) or stat.S_ISCHR(os.stat(name).st_mode), name
`, gvisorRoute) // whose /proc, /sys and /dev are made up
}

func TestWallRootIsReadOnly(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
refused((EROFS,), os.mkdir, "/gojail-probe")  # first, or a missing wall would let it write to the host's Python
for directory in "/etc", "/usr", "/usr/lib", sys.prefix:
    refused((EROFS, EACCES), os.mkdir, directory + "/gojail-probe")
refused((EROFS,), os.utime, "/etc/passwd")
for directory in "/tmp", "/tmp/out", "/dev/shm":
    write(directory + "/script", b"#!/bin/sh\n")
os.chmod("/tmp/script", 0o755)
subprocess.run("/tmp/script", check=True)
`)
}

func TestWallMountFlags(t *testing.T) {
	probeEachRoute(t, jail.Spec{Volumes: []jail.Volume{{Host: t.TempDir(), Jail: "/data"}}}, `
devices = {"/dev/" + name for name in "null zero full random urandom tty pts".split()}
for point, flags in dict(mounts()).items():
    assert "nosuid" in flags, point
    assert "nodev" in flags or point in devices, point
    assert "ro" in flags or point in ("/tmp", "/dev/shm", "/dev/pts"), point
assert "master:" not in read("/proc/self/mountinfo") and "shared:" not in read("/proc/self/mountinfo")
`, gvisorRoute)
}

func TestWallNetwork(t *testing.T) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	t.Cleanup(func() { tcp.Close() })
	name := "gojail-test-" + uniqueSeconds()
	abstract, err := net.Listen("unix", "@"+name)
	testenv.Check(t, err)
	t.Cleanup(func() { abstract.Close() })
	probeEachRoute(t, jail.Spec{}, fmt.Sprintf(`
same([name for _, name in socket.if_nameindex()], ["lo"])
refused((errno.ECONNREFUSED,), socket.socket().connect, ("127.0.0.1", %d))
refused((errno.ECONNREFUSED,), socket.socket(socket.AF_UNIX).connect, "\0%s")
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname())
`, tcp.Addr().(*net.TCPAddr).Port, name))
}

// A socket belongs to the network in which it was made, and tells of that one's interfaces.
func TestWallSessionsChannelIsOfItsOwnNetwork(t *testing.T) {
	t.Parallel()
	sessionRoute.probe(t, jail.Spec{}, `
def network(of):
    return of.getsockopt(socket.SOL_SOCKET, 71, 8)  # SO_NETNS_COOKIE
held = [fd for fd in map(int, os.listdir("/proc/self/fd")) if os.path.exists(f"/proc/self/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode)]
same({network(socket.socket(fileno=os.dup(fd))) for fd in held}, {network(socket.socket())})
`)
}

// The arguments are invalid, so that without the filter each call fails in another way.
func TestWallSystemCalls(t *testing.T) {
	var code strings.Builder
	for _, call := range [][]int{
		{unix.SYS_UNSHARE, 1}, {unix.SYS_SETNS, -1}, {unix.SYS_MOUNT, 1, 1, 1}, {unix.SYS_CHROOT, 1}, {unix.SYS_OPEN_TREE, -1, 1},
		{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, {unix.SYS_CLONE, unix.CLONE_NEWNS | unix.CLONE_FS},
		{unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, -1}, {unix.SYS_PROCESS_VM_READV, 0, 0, 0, 0, 0, -1}, {unix.SYS_PIDFD_GETFD, -1},
		{unix.SYS_IO_URING_SETUP}, {unix.SYS_BPF, -1}, {unix.SYS_KEYCTL, -1}, {unix.SYS_USERFAULTFD, -1}, {unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, -1},
		{unix.SYS_IOCTL, -1, unix.TIOCSTI}, {unix.SYS_IOCTL, -1, 1<<32 | unix.TIOCSTI}, {unix.SYS_IOCTL, -1, unix.TIOCLINUX},
		{unix.SYS_SOCKET, unix.AF_VSOCK, -1}, {unix.SYS_SOCKET, unix.AF_PACKET, -1}, {unix.SYS_SOCKET, unix.AF_NETLINK, -1, unix.NETLINK_AUDIT},
	} {
		fmt.Fprintf(&code, "refused((EPERM,), syscall, *%s)\n", strings.ReplaceAll(fmt.Sprint(call), " ", ","))
	}
	fmt.Fprintf(&code, "refused((ENOSYS,), syscall, %d)\n", unix.SYS_CLONE3)
	probeEachRoute(t, jail.Spec{}, code.String())
}

func TestWallResourceLimits(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `
for kind in resource.RLIMIT_CORE, resource.RLIMIT_RTPRIO, resource.RLIMIT_NICE:
    same(resource.getrlimit(kind), (0, 0))
assert 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[1] <= 4096
`)
}

func TestWallTerminalsAreFew(t *testing.T) {
	probeEachRoute(t, jail.Spec{}, `refused((ENOSPC,), lambda: [os.openpty() for _ in range(65)])`, gvisorRoute)
}

func TestWallRunsShareNothing(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		run := via.open(t, jail.Spec{})
		for range 3 {
			wantOutput(t, run(`
for name in "/tmp/left", "/tmp/out/left", "/dev/shm/left":
    assert not os.path.exists(name), name
    write(name)
assert "LEFT" not in os.environ and not hasattr(os, "left")
os.environ["LEFT"] = os.left = "x"
assert ctypes.CDLL(None).shmget(0x6A61696C, 4096, 0o3600) >= 0  # IPC_CREAT | IPC_EXCL
`), "")
		}
	})
}

func TestWallReadOnlyVolume(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		dir := testenv.Tree(t, map[string]string{"file": "content", "escape": "-> ../../../../../../etc/shadow"})
		before := testenv.Snapshot(t, dir)
		// One lies beneath /tmp, which a warm jail replaces.
		via.probe(t, jail.Spec{Volumes: []jail.Volume{{Host: dir, Jail: "/data"}, {Host: dir, Jail: "/tmp/deep/data"}}}, `
for volume in "/data", "/tmp/deep/data":
    same(read(volume + "/file"), "content")
    refused((EROFS, EACCES), write, volume + "/file")
    refused((EROFS, EACCES), write, volume + "/new")
    refused((EROFS, EPERM), os.chmod, volume + "/file", 0o777)
    refused((ENOENT,), read, volume + "/escape")
`)
		if after := testenv.Snapshot(t, dir); after != before {
			t.Errorf("the volume changed from\n%sto\n%s", before, after)
		}
	})
}

func TestWallNoSetuidOnTheHost(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		dir := t.TempDir()
		spec := jail.Spec{Volumes: []jail.Volume{{Host: dir, Jail: "/work", Mode: jail.ReadWrite}}, Dir: "/work"}
		spec.Seccomp.Allow = []string{"fchmod", "fchmodat", "openat", "openat2", "mknodat"}
		via.probe(t, spec, fmt.Sprintf(`
write("plain")
os.chmod("plain", 0o755)
for mode in 0o4755, 0o2755:
    refused((EPERM,), os.chmod, "plain", mode)
    refused((EPERM,), os.fchmod, os.open("plain", os.O_RDONLY), mode)
    refused((EPERM,), os.open, "created", os.O_CREAT | os.O_WRONLY, mode)
    refused((EPERM,), os.open, ".", os.O_TMPFILE | os.O_WRONLY, mode)
    refused((EPERM,), os.mknod, "node", stat.S_IFREG | mode)
refused((ENOSYS,), syscall, %d)
`, unix.SYS_OPENAT2))
		info, err := os.Stat(filepath.Join(dir, "plain"))
		if testenv.Check(t, err); info.Mode() != fs.FileMode(0o755) {
			t.Errorf("the file's mode is %v", info.Mode())
		}
	}, gvisorRoute) // which has no writable volumes
}

func TestWallSkeletonsAreOutOfReach(t *testing.T) {
	store := string(skeleton.Own())
	if skeleton.Own().Prepare() != nil {
		t.Skip("this user has no directory in /run, and so no skeletons")
	}
	onEachRoute(t, func(t *testing.T, via route) {
		via.probe(t, jail.Spec{Volumes: volume(filepath.Dir(store), "/r", jail.ReadWrite)}, `
assert os.access("/r", os.W_OK)
assert not os.access("/r/gojail", os.W_OK) and " /r/gojail ro," in open("/proc/self/mountinfo").read()`)
		_, err := jail.Run(t.Context(), jail.Spec{Command: []string{"true"}, Volumes: volume(store, "/r", jail.ReadWrite)})
		_ = wantError[*jail.SpecError](t, err, "use ro or cow")
	}, gvisorRoute)
}

func TestWallNoExecTmpfs(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		via.probe(t, jail.Spec{Tmpfs: []jail.Tmpfs{{Path: "/tmp", NoExec: true}}}, `
import shutil
refused((EACCES,), os.execv, shutil.copy("/bin/false", "/tmp"), ["false"])`)
	}, gvisorRoute)
}
