package namespaces

import (
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/seccomp"
)

// maxDeniedNames bounds the list against a program that tries every number.
const maxDeniedNames = 256

// A tracer answers the calls that a filter denies as the filter itself would, and notes them.
// It never lets one through.
type tracer struct {
	mutex  sync.Mutex
	denied []string
}

// startTracer serves the listener, and closes it when the filter's last process is gone.
func startTracer(listener int, filter *seccomp.Filter) *tracer {
	t := &tracer{}
	go func() {
		defer sysfile.Close(listener)
		for {
			events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
			if _, err := unix.Poll(events, -1); err == unix.EINTR {
				continue
			} else if err != nil || events[0].Revents&unix.POLLIN == 0 {
				return
			}
			t.answer(listener, filter)
		}
	}()
	return t
}

func (t *tracer) answer(listener int, filter *seccomp.Filter) {
	var call struct { // struct seccomp_notif
		id      uint64
		_       [2]uint32
		number  int32
		_       uint32
		address uint64
		args    [6]uint64
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
		uintptr(unsafe.Pointer(&call))); errno != 0 {
		return // the caller was interrupted or killed
	}
	t.mutex.Lock()
	if name := seccomp.Name(int(call.number)); len(t.denied) < maxDeniedNames && !slices.Contains(t.denied, name) {
		t.denied = append(t.denied, name)
	}
	t.mutex.Unlock()
	reply := struct { // struct seccomp_notif_resp
		id           uint64
		value        int64
		errno, flags int32
	}{id: call.id, errno: -int32(filter.Errno(int(call.number), call.args))}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
		uintptr(unsafe.Pointer(&reply)))
}

func (t *tracer) names() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.denied)
}
