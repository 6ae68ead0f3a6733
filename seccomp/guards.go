package seccomp

import "golang.org/x/sys/unix"

// initGuards keep the program from lowering init's resource limits. They hold under a profile too.
func initGuards() []Rule {
	return []Rule{
		deny(unix.EPERM, "init's resource limits are not the program's business", "prlimit64", intIs(0, 1)),
		deny(unix.EPERM, "set only one's own limits, as pid 0: the id of any of init's threads would reach init's",
			"prlimit64",
			Condition{Index: 0, Op: OpNotEqual}, Condition{Index: 2, Op: OpNotEqual}),
	}
}

// setIDGuards keep setuid and setgid files off a writable volume, where they would outlive the jail.
// mkdir needs no rule: the kernel drops both bits from its mode.
func setIDGuards() []Rule {
	const (
		reason  = "no setuid or setgid file on a writable volume"
		tmpfile = 0x400000 // O_TMPFILE without O_DIRECTORY, whose value differs between the architectures
	)
	var rules []Rule
	for _, bit := range []uint64{unix.S_ISUID, unix.S_ISGID} {
		rules = append(rules,
			deny(unix.EPERM, reason, "chmod fchmod creat mknod", hasBit(1, bit)),
			deny(unix.EPERM, reason, "fchmodat fchmodat2 mknodat", hasBit(2, bit)))
		for _, creating := range []uint64{unix.O_CREAT, tmpfile} {
			rules = append(rules,
				deny(unix.EPERM, reason, "open", hasBit(2, bit), hasBit(1, creating)),
				deny(unix.EPERM, reason, "openat", hasBit(3, bit), hasBit(2, creating)))
		}
	}
	return append(rules,
		deny(unix.ENOSYS, reason+": a filter cannot read this call's mode", "openat2"),
		deny(unix.EPERM, reason+": a ring opens files unseen by the filter", ioUring))
}

// userNamespaceGuards go with setIDGuards. The root of a nested user namespace needs no mode argument
// to leave a privileged file: it can set file capabilities, or have an overlay copy a setuid file up.
func userNamespaceGuards() []Rule {
	return []Rule{
		deny(unix.EPERM, "no nested user namespace with a writable volume", "clone unshare", hasBit(0, unix.CLONE_NEWUSER)),
		hideClone3(),
	}
}

// listenerGuard goes with tracing. Of two filters that notify, the kernel obeys the newer, so the program could
// approve its own denied calls. The kernel gives the same answer, but only while our listener is open.
func listenerGuard() Rule {
	return deny(unix.EBUSY, listenerReason, "seccomp",
		intIs(0, unix.SECCOMP_SET_MODE_FILTER), hasBit(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
}

// listenerReason marks the one denial that must not itself depend on a listener.
const listenerReason = "only the supervisor answers traced calls"
