package pid1

import "unsafe"

const (
	noHang   = 1
	anyChild = ^uintptr(0)
	everyone = ^uintptr(0)
	anyKind  = 0x40000000 // __WALL
)

var (
	watched [4]struct {
		fd               int32
		events, happened int16
	}
	signalInfo struct {
		number uint32
		_      [124]byte
	}
	status int32
	usage  struct {
		user, system [2]int64
		maxRSS       int64
		_            [13]int64
	}
)

// reap is the Reap operation. It returns an error, or 0 in a fork that was requested.
//
//go:nosplit
//go:norace
//go:nocheckptr
func reap(signals, timer int32, flags uintptr, extra int32) int {
	const readable = 1
	watched[0].fd = Control // asks for no event: a hang-up is always reported
	watched[1].fd, watched[1].events = signals, readable
	watched[2].fd, watched[2].events = timer, readable
	watched[3].fd, watched[3].events = -1, readable
	if flags&(Adopts|Serves|Dials) != 0 {
		watched[3].fd = extra
	}
	if flags&Adopts == 0 {
		extra = -1
	}
	if flags&Serves != 0 {
		watched[0].fd = -1
		served[0].pid, served[0].socket = program, Control
	}
	for {
		result := call(sysPpoll, uintptr(unsafe.Pointer(&watched)), uintptr(len(watched)), 0, 0, 0, 0)
		if result == -eIntr {
			continue
		} else if result < 0 {
			return result
		}
		if watched[0].happened != 0 {
			exit(failureExitCode) // the kernel kills the rest of the namespace
		}
		signalInfo.number = 0
		call(sysRead, uintptr(signals), uintptr(unsafe.Pointer(&signalInfo)), unsafe.Sizeof(signalInfo), 0, 0, 0)
		ended, expired, called := false, watched[2].happened != 0, watched[3].happened != 0
		for pid := reapChild(); pid > 0; pid = reapChild() {
			if flags&Serves != 0 {
				reportIfServed(pid)
			} else if pid == program && flags&Adopts == 0 {
				ended, report.Value = true, int64(status)
				break
			}
		}
		switch {
		case ended || called && flags&Adopts != 0:
			finish(Exited, extra)
		case expired && flags&Pauses == 0:
			finish(Expired, extra)
		case signalInfo.number == sigCont:
			call(sysKill, everyone, sigCont, 0, 0, 0, 0)
			watched[2].fd = timer // which stops them again, unless it has been reset
		case expired:
			call(sysKill, everyone, sigStop, 0, 0, 0, 0)
			watched[2].fd = -1
		case called:
			if serve(uintptr(watched[3].fd)) {
				return 0
			}
		}
	}
}

// reapChild returns the pid of one that has ended, if it is positive, and sets status and usage.
//
//go:nosplit
//go:norace
//go:nocheckptr
func reapChild() int {
	into, used := uintptr(unsafe.Pointer(&status)), uintptr(unsafe.Pointer(&usage))
	return call(sysWait4, anyChild, into, noHang|anyKind, used, 0, 0)
}

// finish kills what is left, reports and exits. Unless template is -1, it is the pipe from the program's parent.
//
//go:nosplit
//go:norace
//go:nocheckptr
func finish(kind uint32, template int32) {
	const children = ^uintptr(0)
	if template >= 0 && kind == Expired {
		call(sysKill, everyone, sigKill, 0, 0, 0, 0)
	}
	// Once the program has been reaped, what it left is init's.
	size := unsafe.Sizeof(report)
	if template >= 0 && call(sysRead, uintptr(template), uintptr(unsafe.Pointer(&report)), size, 0, 0, 0) != int(size) {
		exit(failureExitCode)
	}
	stamp(kind)
	// Signalling everyone walks the host's whole process list, so ask first if anyone is left.
	if call(sysWait4, anyChild, 0, noHang|anyKind, 0, 0, 0) >= 0 {
		call(sysKill, everyone, sigKill, 0, 0, 0, 0)
		for result := 0; result >= 0 || result == -eIntr; {
			result = call(sysWait4, anyChild, 0, anyKind, 0, 0, 0)
		}
	}
	call(sysGetrusage, children, uintptr(unsafe.Pointer(&usage)), 0, 0, 0, 0)
	addUsage()
	send(Control)
	exit(0)
}

//go:nosplit
//go:norace
//go:nocheckptr
func stamp(kind uint32) {
	const monotonic = 1
	report.Kind = kind
	call(sysClockGettime, monotonic, uintptr(unsafe.Pointer(&report.Time)), 0, 0, 0, 0)
}

//go:nosplit
//go:norace
func addUsage() {
	report.CPUMicros += (usage.user[0]+usage.system[0])*1e6 + usage.user[1] + usage.system[1]
	report.MaxRSSKiB = max(report.MaxRSSKiB, usage.maxRSS)
}
