package pid1

import "unsafe"

// Making the namespaces takes about as long as starting the Go runtime, and the two need
// nothing from each other. So a command that looks as if it will run a jail forks its init
// before anything else. At that point it is the bare binary: the fork is as good as an exec,
// once the arguments and the environment are wiped. An init that is never used exits with us.

// An EarlyInit is an init that waits for its first script.
type EarlyInit struct {
	Pid            int // 0 if there is none
	Pidfd, Control int
}

var (
	early     EarlyInit
	sockets   [2]int32
	allowed   [16]uint64 // a bit for each processor
	processor uint32
	unshared  bool
)

// Early returns the init that this process started before its runtime. Only one caller may use it.
func Early() EarlyInit { return early }

// startEarly forks the init, in which it does not return.
//
//go:nosplit
//go:norace
func startEarly() {
	if forkEarly() {
		wipeArguments()
		unshared = call(sysUnshare, Namespaces, 0, 0, 0, 0, 0) == 0 // a failure shows again in the script
		becomeInit()
	}
}

// forkEarly returns true in the new init. If anything fails, the supervisor will start an
// init the usual way, and can then say why that fails.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkEarly() bool {
	const unixStream, closeOnExec, newUser, newPID = 1, 0x80000, 0x10000000, 0x20000000
	if call(sysSocketpair, unixStream, unixStream|closeOnExec, 0, uintptr(unsafe.Pointer(&sockets)), 0, 0) < 0 {
		return false
	}
	ours, theirs, pid := uintptr(sockets[0]), uintptr(sockets[1]), -1
	if ours >= Control { // or else it has taken the place of a closed stdin, stdout or stderr
		pid = fork(newUser|newPID, 0)
	}
	if pid <= 0 {
		call(sysClose, ours, 0, 0, 0, 0, 0)
	}
	if pid == 0 {
		if call(sysDup3, theirs, Control, 0, 0, 0, 0) < 0 {
			exit(failureExitCode)
		}
		return true
	}
	call(sysClose, theirs, 0, 0, 0, 0, 0)
	if pid > 0 {
		early.Pid, early.Pidfd, early.Control = pid, int(pidfd), int(ours)
		moveAway(uintptr(pid))
	}
	return false
}

// moveAway gets a new process off this processor. Some schedulers would queue it behind us
// although another is idle, which undoes the overlap. Its affinity ends up as it was.
//
//go:nosplit
//go:norace
//go:nocheckptr
func moveAway(pid uintptr) {
	size, mask := unsafe.Sizeof(allowed), uintptr(unsafe.Pointer(&allowed))
	if call(sysGetaffinity, 0, size, mask, 0, 0, 0) < 0 {
		return
	}
	if call(sysGetcpu, uintptr(unsafe.Pointer(&processor)), 0, 0, 0, 0, 0) < 0 {
		return
	}
	own := &allowed[processor/64%uint32(len(allowed))]
	*own ^= 1 << (processor % 64)
	call(sysSetaffinity, pid, size, mask, 0, 0, 0) // fails if there is no other
	*own ^= 1 << (processor % 64)
	call(sysSetaffinity, pid, size, mask, 0, 0, 0)
}

// wipeArguments leaves only Name in /proc/1/cmdline, and nothing in /proc/1/environ.
//
//go:nosplit
//go:norace
func wipeArguments() {
	first, end := word(0), uintptr(0)
	for n, lists := uintptr(0), 0; lists < 2; n++ {
		if word(n) == 0 {
			lists++
			continue
		}
		for end = word(n); *at(end) != 0; end++ {
			*at(end) = 0
		}
	}
	for i := uintptr(0); i < uintptr(len(Name)) && first+i < end; i++ {
		*at(first + i) = Name[i]
	}
}
