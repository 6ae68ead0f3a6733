package harvest

import (
	"bytes"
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

type comparison struct {
	changes    []Change
	names      int // their bytes
	incomplete bool
}

// Changes compares the upper layer in an overlay's scratch directory with its source.
func Changes(scratch int, volume rootfs.Mount) (changes []Change, complete bool) {
	upper, err := pin(scratch, "upper")
	defer upper.close()
	if err != nil {
		return nil, false
	}
	lower := &entry{}
	if lower.fd, err = sysfile.Pin(volume.Source); err != nil {
		return nil, false
	}
	defer lower.close()
	if unix.Fstat(lower.fd, &lower.Stat_t) != nil {
		return nil, false
	}
	var c comparison
	if !volume.IsFile {
		c.directory(upper, lower, volume.Target, false, 1)
	} else if !sameContent(upper, lower) {
		c.add(volume.Target, "modified")
	}
	return c.changes, !c.incomplete
}

func (c *comparison) add(name, kind string) {
	c.names += len(name)
	if len(c.changes) == MaxChanges || c.names > MaxNames {
		c.incomplete = true
		return
	}
	c.changes = append(c.changes, Change{name, kind})
}

// directory compares a directory of the upper layer with lower, which may be nil. An opaque
// one was removed and made again, so it hides everything that lower has at any depth.
func (c *comparison) directory(upper, lower *entry, at string, opaque bool, depth int) {
	upper.unlock()
	names, err := upper.names()
	if err != nil || depth > MaxDepth {
		c.incomplete = c.incomplete || err != nil || len(names) > 0
		return
	}
	var mark [1]byte
	_, _ = unix.Getxattr(procPath(upper.fd), "user.overlay.opaque", mark[:])
	opaque = opaque || mark[0] == 'y'
	if opaque && lower.is(unix.S_IFDIR) {
		hidden, _ := lower.names()
		for _, name := range hidden {
			if _, kept := slices.BinarySearch(names, name); !kept {
				c.add(path.Join(at, name), "deleted")
			}
		}
	}
	for _, name := range names {
		c.entry(upper, lower, path.Join(at, name), opaque, depth)
	}
}

func (c *comparison) entry(upperDir, lowerDir *entry, name string, opaque bool, depth int) {
	upper, err := pin(upperDir.fd, path.Base(name))
	defer upper.close()
	if err != nil {
		c.incomplete = true
		return
	}
	var lower *entry
	if lowerDir.is(unix.S_IFDIR) {
		lower, _ = pin(lowerDir.fd, path.Base(name))
		defer lower.close()
	}
	switch {
	case upper.is(unix.S_IFCHR) && upper.Rdev == 0: // a whiteout
		if lower != nil {
			c.add(name, "deleted")
		}
	case lower == nil:
		c.add(name, "added")
	case !upper.is(unix.S_IFDIR) || upper.Mode != lower.Mode: // a directory is also copied up for its children's sake
		c.add(name, "modified")
	}
	if upper.is(unix.S_IFDIR) {
		c.directory(upper, lower, name, opaque, depth+1)
	}
}

func sameContent(upper, lower *entry) bool {
	if upper.Size != lower.Size || !lower.is(unix.S_IFREG) {
		return false
	}
	upper.unlock()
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
