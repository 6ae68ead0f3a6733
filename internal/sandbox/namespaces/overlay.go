package namespaces

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// overlayRefusesMapped reports whether the kernel's overlay would refuse m's source once it is
// ID-mapped. It asks on a clone of its own, since a mapping cannot be taken back.
func overlayRefusesMapped(m rootfs.Mount, mapping int) bool {
	if hasMappedLayersUpstream() {
		return false
	}
	layer, err := cloneSource(m)
	if err != nil {
		return false
	}
	defer sysfile.Close(layer)
	return setMapping(layer, mapping) == nil && overlayRefuses(layer)
}

// overlayRefuses mounts nothing: the kernel judges the layers in order, and the second does not exist.
func overlayRefuses(layer int) bool {
	overlay, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return false
	}
	defer sysfile.Close(overlay)
	err = unix.FsconfigSetString(overlay, "lowerdir", "/proc/self/fd/"+strconv.Itoa(layer)+":/proc/gojail-probe")
	if err == nil { // older kernels look only now
		err = unix.FsconfigCreate(overlay)
	}
	return err == unix.EINVAL
}

// hasMappedLayersUpstream only spares the question, which leaves a line in the kernel's log.
// A lower number decides nothing: distributions bring features back.
func hasMappedLayersUpstream() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 19
}
