package seccomp

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// allowlist is the default policy. The first rule that matches decides.
func allowlist(a arch) []Rule {
	return slices.Concat(argumentRules(), socketRules(), everydayCalls(), deniedCalls(), []Rule{{
		Names: a.names(), Action: ActErrno, Errno: unix.EPERM,
		Reason: "not on the allowlist: privileged, obsolete, rarely needed, or with other arguments than those allowed",
	}})
}

func everydayCalls() []Rule {
	return []Rule{
		allow("use descriptors that the program already holds", `read write readv writev pread64 pwrite64 preadv pwritev
			preadv2 pwritev2 lseek close close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee
			copy_file_range fsync fdatasync sync syncfs sync_file_range fadvise64 readahead fallocate ftruncate`),
		allow("work with files: the mounts decide which are visible and writable", `open openat openat2 creat stat fstat
			lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir
			mkdir mkdirat rmdir rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat unlink
			unlinkat truncate mknod mknodat umask chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime
			utimes futimesat utimensat`),
		allow("extended attributes, which cp, tar and shutil preserve", `getxattr lgetxattr fgetxattr getxattrat setxattr
			lsetxattr fsetxattr setxattrat listxattr llistxattr flistxattr listxattrat removexattr lremovexattr
			fremovexattr removexattrat`),
		allow("manage the program's own memory, which its limit bounds", `brk mmap munmap mremap mprotect madvise msync
			mincore mlock mlock2 munlock mlockall munlockall memfd_create membarrier mseal map_shadow_stack pkey_alloc
			pkey_free pkey_mprotect`),
		allow("NUMA placement of the program's own memory: OpenBLAS and libnuma ask at start-up",
			"mbind get_mempolicy set_mempolicy"),
		allow("start, await and end processes in the jail's PID namespace", `fork vfork execve execveat exit exit_group
			wait4 waitid getpid getppid gettid getpgid setpgid getpgrp getsid setsid pidfd_open`),
		allow("threads and locks", `futex futex_waitv futex_wake futex_wait futex_requeue set_tid_address set_robust_list
			get_robust_list rseq rseq_slice_yield arch_prctl`),
		allow("signals, which reach only the jail's processes", `kill tkill tgkill pidfd_send_signal rt_sigaction
			rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo rt_sigsuspend
			sigaltstack signalfd signalfd4 pause restart_syscall`),
		allow("wait for events", `poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
			epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch`),
		allow("read clocks, sleep and set timers", `time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep
			alarm getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete
			timerfd_create timerfd_settime timerfd_gettime`),
		allow("use sockets in the jail's network namespace", `bind listen accept accept4 connect shutdown getsockname
			getpeername getsockopt setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg`),
		allow("System V and POSIX IPC in the jail's IPC namespace", `shmget shmat shmdt shmctl semget semop semtimedop
			semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`),
		allow("identity: with no capability there is none to gain, and make calls setresuid", `getuid geteuid getresuid
			getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid
			setgroups capget capset`),
		allow("scheduling and resource limits, within what the jail was given", `sched_yield sched_getaffinity
			sched_setaffinity sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr
			sched_setattr sched_get_priority_max sched_get_priority_min sched_rr_get_interval getpriority setpriority
			ioprio_get ioprio_set getrlimit setrlimit prlimit64`),
		allow("facts about the process and the machine, and random bytes", "uname sysinfo times getrusage getcpu getrandom"),
		allow("let a program configure itself and tighten its own sandbox", `prctl seccomp landlock_create_ruleset
			landlock_add_rule landlock_restrict_self`),
		allow("made by the kernel's own trampolines when the host traces a program", "uretprobe uprobe"),
	}
}

func argumentRules() []Rule {
	const (
		newNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
			unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
		perLinux32 = 0x8
		uname26    = 0x20000
	)
	return []Rule{
		allow("threads and processes, but no new namespace", "clone", masked(0, newNamespaces, 0)),
		deny(unix.EPERM, "TIOCSTI types into a terminal", "ioctl", intIs(1, unix.TIOCSTI)),
		deny(unix.EPERM, "TIOCLINUX pastes into a console", "ioctl", intIs(1, unix.TIOCLINUX)),
		deny(unix.EPERM, "a lease stalls whoever else opens the file", "fcntl", intIs(1, unix.F_SETLEASE)),
		deny(unix.EPERM, "a delegation stalls whoever changes the file or directory", "fcntl", intIs(1, unix.F_SETDELEG)),
		allow("personalities that only change what uname says", "personality",
			masked(0, math.MaxUint32&^(perLinux32|uname26), 0)),
		allow("ask for the current personality", "personality", intIs(0, math.MaxUint32)),
	}
}

// socketRules keep out the families, types and protocols for which the kernel would load a module.
func socketRules() []Rule {
	rules := []Rule{
		allow("Unix sockets", "socket socketpair", intIs(0, unix.AF_UNIX)),
		allow("NETLINK_ROUTE lists the interfaces, for getaddrinfo", "socket", intIs(0, unix.AF_NETLINK),
			intIs(2, unix.NETLINK_ROUTE)),
	}
	// The two families differ in one bit. Types above SOCK_RAW select SCTP, DCCP or packet sockets with protocol 0.
	inet := masked(0, math.MaxUint32&^(unix.AF_INET^unix.AF_INET6), unix.AF_INET)
	plainType := masked(1, 0xf&^unix.SOCK_RAW, 0)
	for _, protocol := range []uint64{unix.IPPROTO_IP, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP,
		unix.IPPROTO_ICMPV6} {
		rules = append(rules, allow("TCP, UDP and ICMP over IPv4 and IPv6", "socket", inet, plainType, intIs(2, protocol)))
	}
	return rules
}

// deniedCalls names the denials that people ask about. Leaving a call out of the allowlist is enough to deny it.
func deniedCalls() []Rule {
	return []Rule{
		hideClone3(),
		deny(unix.EPERM, "large parts of the kernel with a record of exploits", ioUring+` bpf userfaultfd perf_event_open
			add_key request_key keyctl vmsplice modify_ldt`),
		deny(unix.EPERM, "reach into another process",
			"ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp"),
		deny(unix.EPERM, "change or sidestep the jail's namespaces and mounts",
			nestingCalls+" setns chroot fspick open_tree_attr open_by_handle_at"),
	}
}

const (
	ioUring      = "io_uring_setup io_uring_enter io_uring_register"
	nestingCalls = "unshare sethostname setdomainname mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount mount_setattr"
)

func hideClone3() Rule {
	return deny(unix.ENOSYS, "a filter cannot read its flags; libc falls back to clone", "clone3")
}

func templateRule() Rule {
	return allow("the warm template builds a nested jail for each job", "clone "+nestingCalls)
}

func unknownCalls() Rule {
	return deny(unix.ENOSYS, "unknown calls: the program falls back, as on an older kernel", "")
}
