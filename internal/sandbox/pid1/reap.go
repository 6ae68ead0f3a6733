package pid1

import "unsafe"

const (
	noHang   = 1
	anyChild = ^uintptr(0)
	everyone = ^uintptr(0)
	anyKind  = 0x40000000 // __WALL
)

var (
	watched [3]struct {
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

// reap is the Reap operation. It returns only an error.
//
//go:nosplit
//go:norace
//go:nocheckptr
func reap(signals, timer int32, onlyStops bool) int {
	const readable, monotonic, children = 1, 1, ^uintptr(0)
	watched[0].fd = Control // asks for no event: a hang-up is always reported
	watched[1].fd, watched[1].events = signals, readable
	watched[2].fd, watched[2].events = timer, readable
	for report.Kind == 0 {
		result := call(sysPpoll, uintptr(unsafe.Pointer(&watched)), uintptr(len(watched)), 0, 0, 0, 0)
		switch {
		case result == -eIntr:
		case result < 0:
			return result
		case watched[0].happened != 0:
			exit(failureExitCode) // the kernel kills the rest of the namespace
		default:
			signalInfo.number = 0
			call(sysRead, uintptr(signals), uintptr(unsafe.Pointer(&signalInfo)), unsafe.Sizeof(signalInfo), 0, 0, 0)
			expired := watched[2].happened != 0
			switch {
			case programEnded():
				report.Kind, report.Value = Exited, int64(status)
			case expired && !onlyStops:
				report.Kind = Expired
			case signalInfo.number == sigCont:
				call(sysKill, everyone, sigCont, 0, 0, 0, 0)
				watched[2].fd = timer // which stops them again, unless it has been reset
			case expired:
				call(sysKill, everyone, sigStop, 0, 0, 0, 0)
				watched[2].fd = -1
			}
		}
	}
	call(sysClockGettime, monotonic, uintptr(unsafe.Pointer(&report.Time)), 0, 0, 0, 0)
	// Signalling everyone walks the host's whole process list, so ask first if anyone is left.
	if call(sysWait4, anyChild, 0, noHang|anyKind, 0, 0, 0) >= 0 {
		call(sysKill, everyone, sigKill, 0, 0, 0, 0)
		for result := 0; result >= 0 || result == -eIntr; {
			result = call(sysWait4, anyChild, 0, anyKind, 0, 0, 0)
		}
	}
	call(sysGetrusage, children, uintptr(unsafe.Pointer(&usage)), 0, 0, 0, 0)
	report.CPUMicros = (usage.user[0]+usage.system[0])*1e6 + usage.user[1] + usage.system[1]
	report.MaxRSSKiB = usage.maxRSS
	send()
	exit(0)
	return 0
}

// programEnded reaps the children that have ended, up to the program.
//
//go:nosplit
//go:norace
//go:nocheckptr
func programEnded() bool {
	for {
		pid := call(sysWait4, anyChild, uintptr(unsafe.Pointer(&status)), noHang|anyKind, 0, 0, 0)
		if pid <= 0 || pid == program {
			return pid == program
		}
	}
}
