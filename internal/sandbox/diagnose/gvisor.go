package diagnose

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// gvisor explains why runsc did not start.
func (h host) gvisor(err error) []string {
	switch {
	case strings.Contains(err.Error(), "sidecar"):
		return []string{"runsc needs its release's gvisor-bin directory beside it: install the whole release"}
	case sysfile.AtimeFlags(h.root+"/proc") != unix.MS_RELATIME:
		return []string{"an older runsc needs /proc mounted relatime: install a current gVisor, " +
			"or run `sudo mount -o remount,bind,atime,diratime,relatime /proc`"}
	}
	return nil
}
