package pid1

import "unsafe"

var (
	// served are the programs whose end is to be reported, each on its own control socket.
	// Indices are taken modulo, since a bounds check would need more stack than there is.
	served [MaxProcesses]struct {
		pid    int
		socket uintptr
	}
	request byte
	vector  struct{ base, length uintptr }
	message struct{ _, _, vector, vectors, rights, rightsLength, _ uintptr }
	rights  struct {
		_         [2]uintptr
		socket, _ int32
	}
)

// serve meets one request, and returns true in a fork. A request that cannot be met has its socket closed.
//
//go:nosplit
//go:norace
//go:nocheckptr
func serve(requests uintptr) bool {
	const newUser, newPID = 0x10000000, 0x20000000
	vector.base, vector.length = uintptr(unsafe.Pointer(&request)), 1
	message.vector, message.vectors = uintptr(unsafe.Pointer(&vector)), 1
	message.rights, message.rightsLength = uintptr(unsafe.Pointer(&rights)), unsafe.Sizeof(rights)
	if call(sysRecvmsg, requests, uintptr(unsafe.Pointer(&message)), 0, 0, 0, 0) != 1 {
		exit(failureExitCode) // the supervisor is gone
	}
	if message.rightsLength == 0 {
		return false
	}
	socket, place, pid := uintptr(rights.socket), placeOf(0), -1
	switch {
	case request == NewBox:
		pid = call(sysClone, newUser|newPID|sigChld, 0, 0, 0, 0, 0)
	case request != NewProcess:
		answerWithSocket(socket)
	case place < MaxProcesses:
		pid = call(sysClone, sigChld, 0, 0, 0, 0, 0)
	}
	switch {
	case pid == 0:
		if socket != Control && call(sysDup3, socket, Control, 0, 0, 0, 0) < 0 {
			exit(failureExitCode)
		}
		if request == NewProcess {
			blockSignals(0)
		}
	case pid > 0 && request == NewProcess && place < MaxProcesses:
		served[place%MaxProcesses].pid, served[place%MaxProcesses].socket = pid, socket
	default:
		call(sysClose, socket, 0, 0, 0, 0, 0)
	}
	return pid == 0
}

// answerWithSocket reuses the request's message, which has room for one descriptor.
//
//go:nosplit
//go:norace
//go:nocheckptr
func answerWithSocket(control uintptr) {
	const nonBlockingStream = 1 | 0x800
	made := call(sysSocket, uintptr(request), nonBlockingStream, 0, 0, 0, 0)
	if made < 0 {
		return
	}
	report.Kind, rights.socket = Ready, int32(made)
	vector.base, vector.length = uintptr(unsafe.Pointer(&report)), unsafe.Sizeof(report)
	call(sysSendmsg, control, uintptr(unsafe.Pointer(&message)), 0, 0, 0, 0)
	call(sysClose, uintptr(made), 0, 0, 0, 0, 0)
}

// placeOf returns MaxProcesses for a pid that is not served.
//
//go:nosplit
//go:norace
func placeOf(pid int) (place uint) {
	for place < MaxProcesses && served[place%MaxProcesses].pid != pid {
		place++
	}
	return place
}

// reportIfServed is for a child that has just been reaped, with its status and usage.
//
//go:nosplit
//go:norace
func reportIfServed(pid int) {
	place := placeOf(pid)
	if place >= MaxProcesses {
		return
	}
	stamp(Exited)
	addUsage()
	report.Value = int64(status)
	send(served[place%MaxProcesses].socket)
	call(sysClose, served[place%MaxProcesses].socket, 0, 0, 0, 0, 0)
	served[place%MaxProcesses].pid, report.CPUMicros, report.MaxRSSKiB = 0, 0, 0
}
