//go:build !lean

package microvm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/sysfile"
)

const (
	kvmPath   = "/dev/kvm"
	orEmulate = "or pass --accel tcg for emulation, which is slow and no boundary"
)

func checkKVM() error {
	err := unix.Access(kvmPath, unix.R_OK|unix.W_OK)
	remedy := "turn on virtualisation for this machine and load the kvm module (a container needs --device /dev/kvm)"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EACCES):
		remedy = "join its group, as with `sudo usermod -aG kvm $USER`, and log in again"
	}
	return fmt.Errorf("--isolation microvm cannot open %s: %w; %s, %s", kvmPath, err, remedy, orEmulate)
}

// lendDevice returns a descriptor through which a jail can open a device that the caller can. Before version 9,
// QEMU takes only the name /dev/kvm, so that is a link to this descriptor, and the kernel checks the file's mode again.
// Root's jails are another user's, and get a node of their own, in a filesystem that is mounted nowhere.
func lendDevice(name string) (*os.File, error) {
	device, err := os.OpenFile(name, os.O_RDWR, 0)
	owner := namespaces.HostUser()
	if err != nil || !owner.Foreign {
		return device, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(device.Fd()), &stat); err != nil || stat.Mode&0o006 == 0o006 {
		return device, err
	}
	defer device.Close()
	const node = "device"
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	defer sysfile.Close(context)
	if err == nil {
		err = unix.FsconfigCreate(context)
	}
	dir, lent := -1, -1
	if err == nil {
		dir, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
		defer sysfile.Close(dir)
	}
	if err == nil {
		err = errors.Join(unix.Mknodat(dir, node, unix.S_IFCHR|0o600, int(stat.Rdev)), unix.Fchownat(dir, node, owner.UID, owner.GID, 0))
	}
	if err == nil {
		lent, err = sysfile.Open(dir, node, unix.O_PATH)
	}
	if err != nil {
		return nil, fmt.Errorf("root cannot pass %s on (%w): it needs CAP_SYS_ADMIN and CAP_MKNOD; or run gojail as an ordinary user", name, err)
	}
	return os.NewFile(uintptr(lent), name), nil
}
