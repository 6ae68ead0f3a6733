package namespaces

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// openSources makes detached mounts of the caller's files for a jail that runs as another
// user, in which the caller's files belong to that user. It returns none where init can, or
// has to, open them itself.
func (b *box) openSources() (fds []int, err error) {
	if !HostUser().Foreign {
		return nil, nil
	}
	sources := b.plan.Root.Sources()
	for i, m := range sources {
		fd, err := cloneSource(m)
		if i == 0 && errors.Is(err, unix.EPERM) { // root in a container
			return nil, needsNoMapping(sources, errors.New("root lacks CAP_SYS_ADMIN here"))
		}
		if err == nil {
			fds = append(fds, fd)
			err = b.mapOwner(fd, m)
		} else {
			err = &sandbox.StepError{Step: "open", Object: m.Source, Err: err}
		}
		if err != nil {
			sysfile.Close(fds...)
			return nil, err
		}
	}
	return fds, nil
}

func cloneSource(m rootfs.Mount) (int, error) {
	source, err := sysfile.Pin(m.Source)
	if err != nil {
		return -1, err
	}
	defer sysfile.Close(source)
	return unix.OpenTree(source, "", uint(m.CloneFlags()))
}

const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE

func (b *box) mapOwner(fd int, m rootfs.Mount) error {
	// A clone is a peer of the host's mount, which would get whatever the jail mounts on it.
	if err := unix.MountSetattr(fd, "", wholeTree, &unix.MountAttr{Propagation: unix.MS_PRIVATE}); err != nil {
		return &sandbox.StepError{Step: "detach", Object: m.Source, Err: err}
	}
	if m.Kind == rootfs.Proc {
		return setRelatime(fd)
	}
	mapping, err := callerAsNobody(b.plan.Init)
	if err != nil {
		return err
	}
	if m.Kind == rootfs.Overlay && !m.IsFile && overlayRefusesMapped(m, mapping) {
		err = errors.New("this kernel's overlay takes no ID-mapped layer, as that of Linux 5.19 does")
	} else {
		err = setMapping(fd, mapping)
	}
	if err != nil {
		return needsNoMapping([]rootfs.Mount{m}, err)
	}
	return nil
}

func setMapping(mount, mapping int) error {
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping)}
	return unix.MountSetattr(mount, "", wholeTree, &attributes)
}

// needsNoMapping lets read-only mounts do with what everyone may read.
func needsNoMapping(mounts []rootfs.Mount, cause error) error {
	for _, m := range mounts {
		if m.Writable {
			return &sandbox.StepError{Step: "give the jail's user", Object: m.Source, Err: fmt.Errorf(
				"it cannot be ID-mapped (%w); use :ro, a directory on ext4, XFS or Btrfs, or run gojail as an ordinary user",
				cause)}
		}
	}
	return nil
}

var idMapping struct {
	sync.Mutex
	fd int
}

// callerAsNobody returns a user namespace that serves only as an ID mapping, kept for the
// life of this process.
func callerAsNobody(binary string) (int, error) {
	idMapping.Lock()
	defer idMapping.Unlock()
	if idMapping.fd > 0 {
		return idMapping.fd, nil
	}
	c := control.New()
	theirs, err := c.Open()
	if err != nil {
		return -1, err
	}
	defer c.Close()
	defer sysfile.Close(theirs)
	pid, pidfd, err := spawnInit(binary, theirs, nil)
	if err != nil {
		return -1, err
	}
	defer func() {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		reap(pid)
		sysfile.Close(pidfd)
	}()
	if err := writeMaps(pid, idMap(os.Geteuid(), nobody), idMap(os.Getegid(), nobody)); err != nil {
		return -1, err
	}
	idMapping.fd, err = sysfile.Open(unix.AT_FDCWD, "/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_RDONLY)
	return idMapping.fd, err
}
