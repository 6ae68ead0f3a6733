package jail

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/rootfs"
)

// A mount keeps the file or directory that it was made from, even once the host has put another
// in its place. So a jail that was built ahead knows its sources, and is not used if they differ.

// A source tells a host file from any other that has had its name. It is zero if there is none.
type source struct {
	major, minor  uint32
	inode         uint64
	born, changed unix.StatxTimestamp
}

func identify(name string, copied bool) source {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_INO|unix.STATX_BTIME|unix.STATX_CTIME, &stat) != nil {
		return source{}
	}
	found := source{major: stat.Dev_major, minor: stat.Dev_minor, inode: stat.Ino, born: stat.Btime}
	if copied {
		found.changed = stat.Ctime
	}
	return found
}

// A sourceList is the mounts of a pool's jails that a host is apt to replace: all that are
// the caller's, and of the system's those that are single files, such as ld.so.cache.
type sourceList []rootfs.Mount

func listSources(root *rootfs.Layout) sourceList {
	list := root.Sources()
	for _, m := range root.Mounts {
		if m.Kind == rootfs.Bind && m.IsFile && !m.Private {
			list = append(list, m)
		}
	}
	return list
}

func (l sourceList) identify() []source {
	sources := make([]source, len(l))
	for i, m := range l {
		sources[i] = identify(m.Source, m.Kind == rootfs.Overlay && m.IsFile)
	}
	return sources
}

func (l sourceList) changedSince(built []source) bool { return !slices.Equal(l.identify(), built) }

// A linkedVolume is one that was named through a link. That is followed once, when the pool
// starts: later, a jail may have planted it.
type linkedVolume struct{ given, resolved string }

func listLinkedVolumes(volumes []Volume) (linked []linkedVolume) {
	for _, volume := range volumes {
		given, _ := filepath.Abs(volume.Host)
		resolved, _, _ := hostPath("volume", volume.Host)
		if given != resolved && identify(given, false) == identify(resolved, false) {
			linked = append(linked, linkedVolume{given, resolved})
		}
	}
	return linked
}

// warnOfOldVolumes covers what building another jail cannot mend.
func (r *run) warnOfOldVolumes() {
	for _, volume := range r.linked {
		if identify(volume.given, false) != identify(volume.resolved, false) {
			r.result.warn("the volume %s no longer leads to %s, which jobs still get: start gojail again, "+
				"or mount the directory that holds the link", volume.given, volume.resolved)
		}
	}
	if r.cell == nil || r.cell.sources == nil {
		return
	}
	for i, now := range r.sources.identify() {
		if m := r.sources[i]; m.Private && now != r.cell.sources[i] {
			r.result.warn("the host has replaced %s, and this session still sees the old one: start another session", m.Source)
		}
	}
}
