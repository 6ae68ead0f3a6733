package seccomp

import (
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const junk = 0xdead << 32 // in the half of an int argument that the kernel ignores

func each(names string, arguments args, want uint32) (expectations []expectation) {
	for name := range strings.FieldsSeq(names) {
		expectations = append(expectations, expectation{name, arguments, want})
	}
	return expectations
}

func TestDefaultFilter(t *testing.T) {
	expectations := slices.Concat(
		each(`read write mmap munmap sendmsg recvmsg chdir mkdirat openat close close_range dup3 setsid clock_gettime prctl
			capset seccomp signalfd4 eventfd2 pidfd_open pidfd_send_signal execve setresuid shmget`, args{}, allowed),
		each("io_uring_setup bpf keyctl userfaultfd perf_event_open ptrace mount unshare setns syslog reboot", args{}, eperm),
		[]expectation{
			{"clone3", args{}, enosys},
			{"clone", args{unix.CLONE_VM | unix.CLONE_THREAD | unix.CLONE_PIDFD}, allowed},
			{"ioctl", args{0, unix.TIOCSCTTY}, allowed},
			{"ioctl", args{0, junk | unix.TIOCSTI}, eperm},
			{"ioctl", args{0, junk | unix.TIOCLINUX}, eperm},
			{"personality", args{math.MaxUint64}, allowed},
			{"personality", args{0x20008}, allowed},
			{"personality", args{0x40000}, eperm}, // ADDR_NO_RANDOMIZE
			{"prlimit64", args{0, 7, 0x1000}, allowed},
			{"prlimit64", args{9, 7, 0, 0x1000}, allowed},
			{"prlimit64", args{junk | 1}, eperm},
			{"prlimit64", args{2, 7, 0x1000}, eperm},
			{"socket", args{unix.AF_UNIX, unix.SOCK_SEQPACKET}, allowed},
			{"socket", args{unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}, allowed},
			{"socket", args{unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP}, allowed},
			{"socket", args{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP}, eperm},
			{"socket", args{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}, eperm},
			{"socket", args{unix.AF_INET, unix.SOCK_SEQPACKET}, eperm},
			{"socket", args{unix.AF_INET, unix.SOCK_PACKET}, eperm},
			{"socket", args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}, allowed},
			{"socket", args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER}, eperm},
			{"socketpair", args{unix.AF_UNIX, unix.SOCK_STREAM}, allowed},
			{"socketpair", args{unix.AF_TIPC, unix.SOCK_STREAM}, eperm},
		})
	for _, flag := range []uint64{unix.CLONE_NEWNS, unix.CLONE_NEWCGROUP, unix.CLONE_NEWUTS, unix.CLONE_NEWIPC,
		unix.CLONE_NEWUSER, unix.CLONE_NEWPID, unix.CLONE_NEWNET} {
		expectations = append(expectations, expectation{"clone", args{flag}, eperm})
	}
	for family := range uint64(64) {
		if !slices.Contains([]uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}, family) {
			expectations = append(expectations, expectation{"socket", args{family, unix.SOCK_STREAM}, eperm})
		}
	}
	expect(t, Options{}, expectations)
}

func TestNoSetIDWinsOverAllowAndProfile(t *testing.T) {
	expectations := slices.Concat(
		each(ioUring, args{}, eperm),
		each("openat2 clone3", args{}, enosys),
		each("clone unshare", args{unix.CLONE_NEWUSER}, eperm))
	for mode, want := range map[uint64]uint32{0o4755: eperm, junk | 0o2755: eperm, 0o1777: allowed} {
		expectations = slices.Concat(expectations,
			each("chmod fchmod creat mknod", args{0, mode}, want),
			each("fchmodat fchmodat2 mknodat", args{0, 0, mode}, want))
		for flags, want := range map[uint64]uint32{unix.O_CREAT: want, unix.O_TMPFILE: want, unix.O_DIRECTORY: allowed} {
			expectations = append(expectations,
				expectation{"open", args{0, flags, mode}, want}, expectation{"openat", args{0, 0, flags, mode}, want})
		}
	}
	expect(t, Options{NoSetID: true}, expectations)
	expect(t, Options{NoSetID: true, Allow: slices.Concat(amd64.names(), arm64.names())}, expectations)
	expect(t, Options{NoSetID: true, Profile: []byte(allowAll)}, expectations)
}

func TestTemplateAddsOnlyNesting(t *testing.T) {
	eachArch(t, func(t *testing.T, a arch) {
		cold, warm := mustBuild(t, a, Options{}), mustBuild(t, a, Options{Template: true})
		added := slices.DeleteFunc(a.names(), func(name string) bool {
			nr, _ := a.number(name)
			return cold.Errno(int(nr), args{unix.CLONE_NEWUSER}) == warm.Errno(int(nr), args{unix.CLONE_NEWUSER})
		})
		const want = "clone fsconfig fsmount fsopen mount mount_setattr move_mount open_tree pivot_root setdomainname sethostname umount2 unshare"
		if got := strings.Join(added, " "); got != want {
			t.Errorf("added %s", got)
		}
	})
}

func TestAllow(t *testing.T) {
	expect(t, Options{Allow: []string{"ptrace", "socket", "modify_ldt", "ptrace"}}, []expectation{
		{"ptrace", args{}, allowed}, {"socket", args{unix.AF_VSOCK}, allowed}, {"modify_ldt", args{}, allowed}, {"bpf", args{}, eperm},
	})
	if _, err := New(Options{Allow: []string{"ptrase"}}); err == nil || !strings.Contains(err.Error(), `did you mean "ptrace"`) {
		t.Errorf("got %v", err)
	}
}

func TestTraceNotifiesExactlyTheDenials(t *testing.T) {
	eachArch(t, func(t *testing.T, a arch) {
		plain, filter := mustBuild(t, a, Options{NoSetID: true}), mustBuild(t, a, Options{NoSetID: true, Trace: true})
		runPlain, run := interpret(t, plain.Program()), interpret(t, filter.Program())
		eachSample(plain.policy(), func(nr uint32, arguments args) {
			want := runPlain(a.audit(), nr, arguments)
			if got := filter.Errno(int(nr), arguments); uint32(got) != want&unix.SECCOMP_RET_DATA {
				t.Fatalf("call %d%#x: Errno is %v, untraced %#x", nr, arguments, got, want)
			}
			if want != allowed && nr != unix.SYS_CLONE3 {
				want = traced
			}
			if got := run(a.audit(), nr, arguments); got != want {
				t.Fatalf("call %d%#x: got %#x, want %#x", nr, arguments, got, want)
			}
		})
	})
	expect(t, Options{Trace: true}, []expectation{{
		"seccomp", args{unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}, unix.SECCOMP_RET_ERRNO | uint32(unix.EBUSY),
	}})
}

func TestBuiltInRules(t *testing.T) {
	for _, rule := range slices.Concat(allowlist(amd64), initGuards(), setIDGuards(), userNamespaceGuards(), []Rule{templateRule()}) {
		if rule.Reason == "" || slices.ContainsFunc(rule.Names, func(name string) bool { return lookup(name) == nil }) {
			t.Errorf("a misspelled name or no reason: %v", rule)
		}
	}
	eachArch(t, func(t *testing.T, a arch) {
		for _, options := range []Options{{}, {NoSetID: true}, {Template: true, Allow: []string{"ioctl"}}} {
			checkConsistent(t, mustBuild(t, a, options))
		}
	})
}

// The kernel caches a call's "allow" if the program reaches it without reading more than the number and architecture.
func TestPlainCallsAreCacheable(t *testing.T) {
	eachArch(t, func(t *testing.T, a arch) {
		filter := mustBuild(t, a, Options{})
		program := filter.Program()
		for i, in := range program {
			if in == load(in.K) && in.K > offsetArch {
				program[i] = ret(killed)
			}
		}
		run := interpret(t, program)
		uncached := slices.DeleteFunc(a.names(), func(name string) bool {
			nr, _ := a.number(name)
			return run(a.audit(), nr, args{}) != killed
		})
		if got := strings.Join(uncached, " "); got != "clone fcntl ioctl personality prlimit64 socket socketpair" {
			t.Errorf("arguments are read for %s", got)
		}
	})
}

func TestSummaryIsPrintable(t *testing.T) {
	filter, err := New(Options{})
	if err != nil {
		t.Fatal(err)
	}
	const want = "EPERM ioctl if arg1&0xffffffff == 0x5412 (TIOCSTI types into a terminal)"
	if !slices.ContainsFunc(filter.Summary(), func(rule Rule) bool { return rule.String() == want }) {
		t.Errorf("%q is not in %v", want, filter.Summary())
	}
	if got := filter.Default(); got.Action != ActErrno || got.Errno != unix.ENOSYS {
		t.Errorf("the default is %v", got)
	}
}

func TestName(t *testing.T) {
	for nr, want := range map[int]string{unix.SYS_PTRACE: "ptrace", unix.SYS_READ: "read", 400: "syscall_400", -1: "syscall_-1", 1 << 16: "syscall_65536"} {
		if got := Name(nr); got != want {
			t.Errorf("Name(%d) = %s, want %s", nr, got, want)
		}
	}
}

func TestOnly(t *testing.T) {
	run := interpret(t, Only("read", "_llseek", "exit_group"))
	for nr := range uint32(600) {
		want := uint32(killed)
		if nr == unix.SYS_READ || nr == unix.SYS_EXIT_GROUP {
			want = allowed
		}
		if run(native().audit(), nr, args{}) != want || run(native().audit(), nr|x32Bit, args{}) != killed ||
			run(unix.AUDIT_ARCH_I386, nr, args{}) != killed {
			t.Errorf("wrong verdict for %s", Name(int(nr)))
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("no panic for an unknown name")
		}
	}()
	Only("raed")
}

func BenchmarkNew(b *testing.B) {
	for name, options := range map[string]Options{"default": {}, "NoSetID": {NoSetID: true}, "profile": {Profile: fixture(b)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				filter, err := New(options)
				if err != nil {
					b.Fatal(err)
				}
				filter.Program()
			}
		})
	}
}

func BenchmarkOnly(b *testing.B) {
	for b.Loop() {
		Only("read", "write", "wait4", "futex", "ppoll", "exit_group", "rt_sigreturn", "nanosleep", "sendmsg", "kill")
	}
}
