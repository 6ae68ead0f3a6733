package sysfile

import "golang.org/x/sys/unix"

// AtimeFlags returns the flags with which a new mount keeps access times as the one at path does.
// They are MS_RELATIME on most hosts, and where path cannot be read.
func AtimeFlags(path string) (flags int) {
	var mount unix.Statfs_t
	if unix.Statfs(path, &mount) != nil {
		return unix.MS_RELATIME
	}
	if mount.Flags&unix.ST_NODIRATIME != 0 {
		flags = unix.MS_NODIRATIME
	}
	switch {
	case mount.Flags&unix.ST_NOATIME != 0:
		return flags | unix.MS_NOATIME
	case mount.Flags&unix.ST_RELATIME != 0:
		return flags | unix.MS_RELATIME
	}
	return flags | unix.MS_STRICTATIME
}
