package harvest

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// MaxChanges is the most changes that are listed for one volume.
const MaxChanges = 10_000

// A Change is a discarded write: added, modified or deleted.
type Change struct{ Path, Kind string }

const added, modified, deleted = "added", "modified", "deleted"

// A ChangeList is what a jail has done to one volume so far.
type ChangeList struct {
	Changes  []Change
	IsWhole  bool
	Versions []Version // one for each change
	names    int
}

// Changes compares the upper layer in an overlay's scratch directory with its source.
func Changes(scratch int, volume rootfs.Mount) (list ChangeList) {
	upper, err := pin(scratch, "upper")
	defer upper.close()
	if err != nil {
		return list
	}
	lower, err := pinSource(volume)
	defer lower.close()
	if err != nil {
		return list
	}
	list.IsWhole = true
	if volume.IsFile {
		if !sameContent(upper, lower) {
			list.add(volume.Target, modified, upper)
		}
		return list
	}
	c := comparison{maxDepth: MaxDepth, failed: func(string, error) error {
		list.IsWhole = false
		return nil
	}}
	c.differs = func(name string, upper, lower *entry) error {
		kind := modified
		switch {
		case upper == nil:
			kind = deleted
		case lower == nil:
			kind = added
		case upper.is(unix.S_IFDIR) && upper.Mode == lower.Mode: // it was copied up for its children's sake
			return nil
		}
		if list.names += len(name); len(list.Changes) == MaxChanges || list.names > MaxNames {
			list.IsWhole = false
			return fs.SkipAll
		}
		list.add(name, kind, upper)
		return nil
	}
	_ = c.directory(upper, lower, volume.Target, false, 1)
	return list
}

func pinSource(volume rootfs.Mount) (*entry, error) {
	fd, err := sysfile.Pin(volume.Source)
	if err != nil {
		return nil, err
	}
	return own(fd)
}

func (l *ChangeList) add(name, kind string, upper *entry) {
	var v Version
	if upper.is(unix.S_IFDIR) {
		v = Version{Inode: upper.Ino, Size: int64(upper.Mode)}
	} else if upper != nil {
		v = Version{upper.Ino, upper.Size, upper.Ctim}
	}
	l.Changes, l.Versions = append(l.Changes, Change{name, kind}), append(l.Versions, v)
}

// Since returns what has happened to the volume since an earlier list of its changes.
func (l *ChangeList) Since(earlier *ChangeList) (recent []Change) {
	before := make(map[string]int, len(earlier.Changes))
	for i, change := range earlier.Changes {
		before[change.Path] = i
	}
	isGone := map[string]bool{}
	for i, change := range l.Changes {
		at, wasListed := before[change.Path]
		delete(before, change.Path)
		isGone[change.Path] = change.Kind == deleted
		switch {
		case !wasListed || change.Kind == deleted && earlier.Changes[at].Kind != deleted:
		case earlier.Versions[at] == l.Versions[i]:
			continue
		case earlier.Changes[at].Kind == deleted:
			change.Kind = added
		default:
			change.Kind = modified
		}
		recent = append(recent, change)
	}
	if !l.IsWhole {
		return recent
	}
	for _, name := range slices.Sorted(maps.Keys(before)) { // a directory comes before what it held
		isGone[name] = earlier.Changes[before[name]].Kind == added || isGone[path.Dir(name)]
		if isGone[name] && !isGone[path.Dir(name)] {
			recent = append(recent, Change{name, deleted})
		}
	}
	return recent
}

func sameContent(upper, lower *entry) bool {
	if upper.Size != lower.Size || !lower.is(unix.S_IFREG) {
		return false
	}
	defer upper.unlock()()
	var files [2]*os.File
	for i, e := range [...]*entry{upper, lower} {
		file, err := e.open()
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
	}
	ours, theirs := make([]byte, 64<<10), make([]byte, 64<<10)
	for at := int64(0); at < upper.Size; at += int64(len(ours)) {
		n, _ := files[0].ReadAt(ours, at)
		m, _ := files[1].ReadAt(theirs, at)
		if !bytes.Equal(ours[:n], theirs[:m]) {
			return false
		}
	}
	return true
}
