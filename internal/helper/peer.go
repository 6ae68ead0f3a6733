package helper

import (
	"errors"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// CheckPeer keeps out other users, and sandboxes that run as this one.
func CheckPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	closed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(closed, err); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return os.ErrPermission
	}
	for _, kind := range [...]string{"user", "mnt"} {
		if own := Namespace("self", kind); own == "" || Namespace(strconv.Itoa(int(peer.Pid)), kind) != own {
			return os.ErrPermission
		}
	}
	return nil
}

// Namespace names one of a process's, or is "".
func Namespace(pid, kind string) string {
	name, _ := os.Readlink("/proc/" + pid + "/ns/" + kind)
	return name
}

// Receive reads into text, and returns the descriptors that came with it: all of them, or an error.
func Receive(conn *net.UnixConn, text []byte) (n int, descriptors []int, err error) {
	rights := make([]byte, unix.CmsgSpace(4*script.MaxDescriptors))
	n, rightsLength, flags, _, err := conn.ReadMsgUnix(text, rights)
	if err != nil {
		return 0, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsLength]); len(messages) > 0 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	if flags&unix.MSG_CTRUNC != 0 {
		sysfile.Close(descriptors...)
		return 0, nil, unix.EMFILE
	}
	return n, descriptors, nil
}
