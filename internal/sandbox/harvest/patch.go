package harvest

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

const (
	// MaxPatch bounds the bytes of one volume's patch, and of each file in it.
	MaxPatch = 32 << 20
	// maxCompared bounds the time that it takes, since a sparse file costs the program nothing.
	maxCompared = 1 << 30
)

// Patch returns the changes to a copy-on-write volume as `git apply` takes them. Git has no
// form for an empty directory, a FIFO or a socket.
func (f *Files) Patch(ctx context.Context, volume rootfs.Mount) (string, error) {
	var text PatchText
	err := f.Differences(ctx, volume, text.Add)
	return text.String(), err
}

// A PatchText is a patch that is being written.
type PatchText struct{ strings.Builder }

// Add appends one file's change.
func (t *PatchText) Add(name string, before, after gitpatch.Side) error {
	err := gitpatch.Write(&t.Builder, name, before, after)
	if err == nil && t.Len() > MaxPatch {
		err = fmt.Errorf("with it the patch is over %s: remove what does not belong there, such as a build's output",
			units.FormatSize(MaxPatch))
	}
	return err
}

// Differences calls add with each file that belongs in a volume's patch.
func (f *Files) Differences(ctx context.Context, volume rootfs.Mount, add func(name string, before, after gitpatch.Side) error) error {
	p := patcher{ctx: ctx, add: add}
	upper, err := pin(f.find(volume.Kind, volume.Target).FD, "upper")
	defer upper.close()
	if err != nil {
		return err
	}
	if volume.IsFile { // which the jail has read
		lower, err := pinSource(volume)
		defer lower.close()
		if err == nil {
			err = p.differs(path.Base(volume.Source), upper, lower)
		}
		return err
	}
	return f.Owner.act(func() error { // or to delete a file would be a way to read it
		lower, err := repin(f.volume(volume.Target).Lower)
		defer lower.close()
		if err != nil {
			return err
		}
		c := comparison{maxDepth: maxTreeDepth, differs: p.differs, failed: aboutName}
		return c.directory(upper, lower, ".", false, 1)
	})
}

type patcher struct {
	ctx      context.Context
	add      func(name string, before, after gitpatch.Side) error
	compared int64
}

func aboutName(name string, err error) error { return fmt.Errorf("%.300s: %w", name, cause(err)) }

// isGits is true of what a patch must not touch, since git would run it.
func isGits(name string) bool { return strings.EqualFold(path.Base(name), ".git") }

func (p *patcher) differs(name string, upper, lower *entry) error {
	if isGits(name) {
		return fs.SkipDir
	}
	if lower.is(unix.S_IFDIR) && !upper.is(unix.S_IFDIR) {
		if err := p.deleteTree(name, lower); err != nil {
			return err
		}
	}
	before, err := p.side(lower)
	if err != nil {
		return aboutName(name, err)
	}
	if upper.is(unix.S_IFREG) {
		defer upper.unlock()()
	}
	after, err := p.side(upper)
	if err == nil && (before.Mode != after.Mode || !bytes.Equal(before.Content, after.Content)) {
		err = p.add(name, before, after)
	}
	if err != nil {
		return aboutName(name, err)
	}
	return p.ctx.Err()
}

func (p *patcher) deleteTree(name string, dir *entry) error {
	names, err := dir.names()
	if strings.Count(name, "/") > maxTreeDepth {
		err = tooDeep(maxTreeDepth)
	}
	if err != nil {
		return aboutName(name, err)
	}
	for _, inner := range names {
		if isGits(inner) {
			continue
		}
		lower, err := pin(dir.fd, inner)
		if err != nil {
			return aboutName(path.Join(name, inner), err)
		}
		err = p.differs(path.Join(name, inner), nil, lower)
		if lower.close(); err != nil {
			return err
		}
	}
	return nil
}

// side is zero for what git does not track.
func (p *patcher) side(e *entry) (side gitpatch.Side, err error) {
	switch {
	case e.is(unix.S_IFLNK):
		side.Mode = gitpatch.Link
	case !e.is(unix.S_IFREG):
		return side, nil
	case e.Mode&0o100 != 0:
		side.Mode = gitpatch.Executable
	default:
		side.Mode = gitpatch.Regular
	}
	if p.compared += e.Size; e.Size > MaxPatch || p.compared > maxCompared {
		return side, fmt.Errorf("its %s are too much for a patch, which takes %s of a file and %s of all: "+
			"move it to %s, or remove it", units.FormatSize(e.Size), units.FormatSize(MaxPatch),
			units.FormatSize(maxCompared), rootfs.Output)
	}
	side.Content, err = e.content()
	return side, err
}
