package diagnose

import (
	"strings"

	"golang.org/x/sys/unix"
)

const newerKernel = "install Linux 5.15 or later, or a kernel to which its features were brought back, as RHEL 9's"

type systemCall struct {
	name   string
	number uintptr
}

// newestCalls are the most recent of those that every jail needs.
var newestCalls = []systemCall{
	{"fsopen", unix.SYS_FSOPEN},
	{"pidfd_open", unix.SYS_PIDFD_OPEN},
	{"openat2", unix.SYS_OPENAT2},
	{"close_range", unix.SYS_CLOSE_RANGE},
	{"mount_setattr", unix.SYS_MOUNT_SETATTR},
}

// missingCalls names those that the kernel lacks. Under a seccomp filter it asks nothing: the
// answer could be the filter's, and fatal.
func (h host) missingCalls() string {
	if h.filtered() {
		return ""
	}
	const invalid = ^uintptr(0) // as flags or an address, so no call does anything
	var missing []string
	for _, call := range h.calls {
		_, _, errno := unix.Syscall6(call.number, invalid, invalid, invalid, invalid, invalid, invalid)
		if errno == unix.ENOSYS {
			missing = append(missing, call.name)
		}
	}
	return strings.Join(missing, ", ")
}

func (h host) oldKernel() []string {
	if missing := h.missingCalls(); missing != "" {
		return []string{"this kernel lacks " + missing + ": " + newerKernel}
	}
	return nil
}
