package harvest

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// Access is the supervisor's to a box's files. Files has the comments.
type Access interface {
	Output(*Collector) (*Harvest, error)
	Products(limit int64) *Harvest
	Read(untrustedPath string, limit int64) ([]byte, error)
	Write(context.Context, []Input) error
	Remove(untrustedPath string)
	Changes(volume rootfs.Mount) ChangeList
	Patch(ctx context.Context, volume rootfs.Mount) (string, error)
	CopyFrom(context.Context, Access) error
	IsFull(rootfs.Mount) bool
}

// Files are a box's tmpfs mounts and volumes.
type Files struct {
	Scratch
	Volumes []Volume
	Layout  *rootfs.Layout
	Owner   *Owner // nil if the jail's user is the caller
	// Reserve has the box allocate room in files, so that what the host writes there counts towards its memory.
	Reserve func(context.Context, []Extent) error
}

// A Volume is one of the caller's, as the jail sees it.
type Volume struct {
	Mount
	Lower int // the source of an overlay that is a directory, with the jail's rights; or -1
}

// A place is where a path leads.
type place struct {
	mount Mount
	dir   *entry // nil for a volume that is one file
	name  string // in dir
	entry *entry // nil if there is none
}

func (p *place) close() {
	p.dir.close()
	p.entry.close()
}

// An access is what a path is looked up for.
type access int

const (
	reading access = iota
	writing        // which also makes the directories on the way
)

// A link is the path with which a look-up has to start again.
type link string

func (l link) Error() string { return "it has too many links on its way" }

// locate resolves a clean, absolute path as the jail would, but for a link at its end. It does so
// itself, since a box that has ended has no tree of mounts any more.
func (f *Files) locate(untrustedPath string, to access) (p place, err error) {
	const maxLinks = 40
	for range maxLinks {
		p, err = f.follow(untrustedPath, to)
		next, isLink := errors.AsType[link](err)
		if !isLink {
			break
		}
		untrustedPath = string(next)
	}
	return p, err
}

func linkTo(dir, target, rest string) link {
	if path.IsAbs(target) {
		dir = "/"
	}
	return link(path.Join(dir, target, rest))
}

// holder returns the innermost mount that has a path.
func (f *Files) holder(name string, to access) (Mount, error) {
	for _, m := range slices.Backward(f.Layout.Mounts) {
		if m.Kind == rootfs.Dir || name != m.Target && !rootfs.Beneath(name, m.Target) {
			continue
		}
		if m.Kind == rootfs.Link {
			return Mount{}, linkTo(path.Dir(m.Target), m.Source, name[len(m.Target):])
		}
		held := f.find(rootfs.Tmpfs, m.Target)
		if volume := f.volume(m.Target); volume != nil {
			held = volume.Mount
		}
		if held.FD >= 0 && (m.Writable || m.Private && to == reading) {
			return held, nil
		}
		break
	}
	var places []string
	for _, m := range f.Layout.Mounts {
		if m.Writable && m.Kind != rootfs.Proc && m.Kind != rootfs.Device && m.Kind != rootfs.Devpts ||
			to == reading && f.volume(m.Target) != nil {
			places = append(places, m.Target)
		}
	}
	kind := [...]string{reading: "a tmpfs or a volume", writing: "a writable mount"}[to]
	return Mount{}, fmt.Errorf("%s is not in %s: give a path in %s", name, kind, strings.Join(places, " or "))
}

func (f *Files) volume(target string) *Volume {
	if i := slices.IndexFunc(f.Volumes, func(v Volume) bool { return v.Target == target }); i >= 0 {
		return &f.Volumes[i]
	}
	return nil
}

// follow goes as far as the first link.
func (f *Files) follow(name string, to access) (p place, err error) {
	if p.mount, err = f.holder(name, to); err != nil {
		return p, err
	}
	if p.entry, err = repin(p.mount.FD); err != nil {
		return p, err
	}
	at, rest := p.mount.Target, strings.TrimPrefix(name[len(p.mount.Target):], "/")
	for rest != "" && err == nil {
		p.dir.close()
		p.dir = p.entry
		p.name, rest, _ = strings.Cut(rest, "/")
		p.entry, err = pin(p.dir.fd, p.name)
		switch {
		case errors.Is(err, unix.ENOENT) && rest == "":
			return p, nil
		case errors.Is(err, unix.ENOENT) && to == writing:
			p.entry, err = makeDir(p.dir, p.name, 0o755)
		case p.entry.is(unix.S_IFLNK) && rest != "":
			target, _ := p.entry.content()
			err = linkTo(at, string(target), rest)
		}
		at = path.Join(at, p.name)
	}
	if err == nil && p.mount.isCoveredAt(name) {
		err = unix.EXDEV
	}
	if errors.Is(err, unix.EXDEV) {
		err = errors.New("it lies in a mount beneath the volume: use a command such as cat")
	}
	if err != nil {
		p.close()
		return place{}, err
	}
	return p, nil
}

// isCoveredAt finds the mounts beneath a volume's source. A box loses them as it ends, and would show what they cover.
func (m *Mount) isCoveredAt(name string) bool {
	if m.Kind != rootfs.Bind || m.IsFile {
		return false
	}
	isCovered := false
	elsewhere(func() { // with the caller's own rights
		source, err := sysfile.Pin(m.Source)
		if err == nil {
			defer sysfile.Close(source)
			found, err := pin(source, "."+name[len(m.Target):])
			found.close()
			isCovered = errors.Is(err, unix.EXDEV)
		}
	})
	return isCovered
}

// makeDir leaves nothing to the caller's umask.
func makeDir(parent *entry, name string, mode uint32) (*entry, error) {
	made := unix.Mkdirat(parent.fd, name, mode)
	if made != nil && made != unix.EEXIST {
		return nil, made
	}
	dir, err := pin(parent.fd, name)
	if made == nil && dir.is(unix.S_IFDIR) && dir.Mode&mode != mode {
		_ = unix.Chmod(procPath(dir.fd), mode)
	}
	return dir, err
}

// refuseIrregular says what else an entry is.
func refuseIrregular(e *entry) error {
	switch {
	case e.is(unix.S_IFREG):
		return nil
	case e.is(unix.S_IFDIR):
		return errors.New("it is a directory: name a file in it")
	case e.is(unix.S_IFLNK):
		target, _ := e.content()
		return fmt.Errorf("it is a link to %.300s: name the file itself", target)
	case e.is(unix.S_IFIFO):
		return errors.New("it is a FIFO, and not a regular file")
	}
	return errors.New("it is a socket or a device, and not a regular file")
}

// MaxFetch bounds the bytes of all files that one job fetches.
const MaxFetch = 64 << 20

// Read returns a regular file that the jail could read, unless it has more than limit bytes.
func (f *Files) Read(untrustedPath string, limit int64) (content []byte, err error) {
	err = f.Owner.act(func() error {
		p, err := f.locate(untrustedPath, reading)
		defer p.close()
		switch {
		case err != nil:
			return err
		case p.entry == nil:
			return unix.ENOENT
		case p.entry.is(unix.S_IFREG) && p.entry.Size > limit:
			return fmt.Errorf("its %s would take the total past %s: split it, or put it in %s",
				units.FormatSize(p.entry.Size), units.FormatSize(MaxFetch), rootfs.Output)
		}
		if err = refuseIrregular(p.entry); err == nil {
			content, err = p.entry.content()
		}
		return err
	})
	return content, err
}

// Remove deletes a file or an empty directory, if it can.
func (f *Files) Remove(untrustedPath string) {
	_ = f.Owner.act(func() error {
		p, err := f.locate(untrustedPath, reading)
		defer p.close()
		if err != nil || p.dir == nil {
			return err
		}
		if p.entry.is(unix.S_IFDIR) {
			return unix.Unlinkat(p.dir.fd, p.name, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(p.dir.fd, p.name, 0)
	})
}
