package cgroup

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// Sweep removes the cgroups whose supervisors are dead. own is how many the caller has here.
//
// A group is in the first hierarchy for as long as it is in any. So on a busy host, the others
// are listed only if that one had an abandoned group.
func (p *Parent) Sweep(own int) {
	for i, parent := range p.dirs {
		var stat unix.Stat_t // a directory's link count is 2 more than its subdirectories
		if unix.Stat(parent.path, &stat) == nil && int(stat.Nlink) == 2+own {
			continue
		}
		if living, abandoned := sweep(parent.path); i == 0 && living > own && abandoned == 0 {
			return
		}
	}
}

func sweep(parent string) (living, abandoned int) {
	_ = sysfile.EachName(unix.AT_FDCWD, parent, func(name []byte) {
		if len(name) <= len(prefix) || string(name[:len(prefix)]) != prefix || !isSuffix(name[len(prefix):]) {
			return
		}
		group := parent + "/" + string(name)
		fd, err := lock(group)
		if err != nil {
			living++
			return
		}
		abandoned++
		if unix.Rmdir(group) == unix.EBUSY { // a session's has its steps'
			sweep(group)
			_ = unix.Rmdir(group)
		}
		sysfile.Close(fd)
	})
	return living, abandoned
}

// isSuffix keeps Sweep off a cgroup that someone else named, such as gojail-jobs.slice.
func isSuffix(name []byte) bool {
	_, err := strconv.ParseUint(string(name), 16, 64)
	return err == nil && len(name) == 16
}
