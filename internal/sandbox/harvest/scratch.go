package harvest

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/rootfs"
)

// Scratch is a box's mounts that live in memory, reached from the host.
type Scratch []Mount

// A Mount is one of them, with a descriptor of its directory.
type Mount struct {
	rootfs.Mount
	FD int
}

func (s Scratch) find(kind rootfs.Kind, target string) Mount {
	if i := slices.IndexFunc(s, func(m Mount) bool { return m.Kind == kind && m.Target == target }); i >= 0 {
		return s[i]
	}
	return Mount{FD: -1}
}

// Output gathers what is in rootfs.Output, up to the size of the tmpfs that holds it.
func (s Scratch) Output(c *Collector) (*Harvest, error) {
	m, name := s.find(rootfs.Tmpfs, rootfs.Output), "."
	if m.FD < 0 {
		m, name = s.find(rootfs.Tmpfs, rootfs.Home), path.Base(rootfs.Output)
	}
	c.MaxBytes = m.Size
	return c.Collect(m.FD, name)
}

// Products reads the files in rootfs.Home, up to that many bytes, but for the hidden ones at its top.
func (s Scratch) Products(limit int64) *Harvest {
	c := Collector{MaxBytes: limit, Inline: true, Spare: []string{"."}}
	found, _ := c.Collect(s.find(rootfs.Tmpfs, rootfs.Home).FD, ".") // only a copy can fail
	return found
}

// Changes lists the writes to an overlay.
func (s Scratch) Changes(volume rootfs.Mount) ChangeList {
	return Changes(s.find(volume.Kind, volume.Target).FD, volume)
}

// Rewrite replaces the content of a made-up file in a tmpfs to which the jail cannot write.
func (s Scratch) Rewrite(file rootfs.Mount) error {
	dir, name := path.Split(file.Target)
	fd, err := sysfile.Open(s.find(rootfs.Tmpfs, path.Clean(dir)).FD, name, unix.O_WRONLY|unix.O_TRUNC|unix.O_NOFOLLOW)
	if err == nil {
		defer sysfile.Close(fd)
		_, err = unix.Write(fd, []byte(file.Source))
	}
	return err
}

// LinkSizes makes each name in rootfs.SizesDir lead to that again, where the root is Resizable.
func (f *Files) LinkSizes(names []string) {
	f.inSizes(names, func(dir int, name string) error { return unix.Symlinkat(".", dir, name) })
}

// UnlinkSizes undoes it.
func (f *Files) UnlinkSizes(names []string) {
	f.inSizes(names, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
}

func (f *Files) inSizes(names []string, change func(dir int, name string) error) {
	if m := f.find(rootfs.Tmpfs, rootfs.SizesDir); m.FD >= 0 && !m.Writable && len(names) > 0 {
		_ = f.Owner.act(func() error {
			for _, name := range names {
				_ = change(m.FD, name) // a program can do without
			}
			return nil
		})
	}
}

// IsFull reports whether a mount has no block or no inode left.
func (s Scratch) IsFull(m rootfs.Mount) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(s.find(m.Kind, m.Target).FD, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}

// Bytes is what the mounts hold together.
func (s Scratch) Bytes() (total int64) {
	for _, m := range s {
		var fs unix.Statfs_t
		if unix.Fstatfs(m.FD, &fs) == nil {
			total += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	return total
}
