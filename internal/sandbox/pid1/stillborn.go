package pid1

import "unsafe"

// forkInto is fork for the program's process. Some kernels kill a child that is cloned into a
// cgroup if cgroup.kill was ever written for its parent's: they compare the counts of two
// different cgroups. Another child then takes its place, and joins the cgroup by itself.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkInto(cgroup uintptr) int {
	pid := fork(0, cgroup)
	switch {
	case cgroup == 0 || pid < 0:
		return pid
	case pid == 0:
		return call(sysFcntl, cgroup, setFlags, signOfLife, 0, 0, 0)
	case !isStillborn(cgroup):
		return pid
	}
	call(sysWait4, uintptr(pid), 0, 0, 0, 0, 0) // a zombie would count against the limit
	call(sysClose, uintptr(pidfd), 0, 0, 0, 0, 0)
	pid = fork(0, 0)
	if pid != 0 {
		return pid
	}
	return join(cgroup)
}

// A child's first act is to set O_NONBLOCK on the cgroup's descriptor, which init shares.
// One that got so far may have taken a script from the socket, and must not be replaced.
const getFlags, setFlags, signOfLife = 3, 4, 0x800

// isStillborn does not wait for a healthy child: process_mrelease refuses any that is not dying.
//
//go:nosplit
//go:norace
func isStillborn(cgroup uintptr) bool {
	const sysProcessMrelease, eSrch, eAgain = 448, 3, 11
	const byPidfd, exitedButKept = 3, 0x01000004
	result := call(sysProcessMrelease, uintptr(pidfd), 0, 0, 0, 0, 0)
	if result != 0 && result != -eSrch && result != -eAgain {
		return false
	}
	result = call(sysWaitid, byPidfd, uintptr(pidfd), 0, exitedButKept, 0, 0)
	return result == 0 && call(sysFcntl, cgroup, getFlags, 0, 0, 0, 0)&signOfLife == 0
}

// join returns 0 or an error.
//
//go:nosplit
//go:norace
//go:nocheckptr
func join(cgroup uintptr) int {
	const writeOnly = 1
	name := unsafe.StringData("cgroup.procs\x00")
	entrance := call(sysOpenat, cgroup, uintptr(unsafe.Pointer(name)), writeOnly, 0, 0, 0)
	if entrance < 0 {
		return entrance
	}
	result := call(sysWrite, uintptr(entrance), uintptr(unsafe.Pointer(unsafe.StringData("0"))), 1, 0, 0, 0)
	call(sysClose, uintptr(entrance), 0, 0, 0, 0, 0)
	return min(result, 0)
}
