package harvest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// An Extent is a part of an open file.
type Extent struct {
	FD             int
	Offset, Length int64
}

// A filler writes open files in batches, each once the box has made room for it.
type filler struct {
	ctx     context.Context
	files   *Files
	extents []Extent
	pending []unfilled
}

type unfilled struct {
	file *os.File
	fill func() error
}

// add takes the file over. Its extents need no descriptor yet.
func (f *filler) add(m *Mount, file *os.File, extents []Extent, fill func() error) error {
	const maxOpen = 128
	for _, extent := range extents {
		if extent.FD = int(file.Fd()); extent.Length > 0 && m.Kind != rootfs.Bind {
			f.extents = append(f.extents, extent)
		}
	}
	if f.pending = append(f.pending, unfilled{file, fill}); len(f.pending) < maxOpen {
		return nil
	}
	return f.flush()
}

func (f *filler) flush() (err error) {
	const maxExtents = 1024
	defer f.drop()
	for some := range slices.Chunk(f.extents, maxExtents) {
		if elsewhere(func() { err = f.files.Reserve(f.ctx, some) }); err != nil {
			return err
		}
	}
	for _, p := range f.pending {
		if err := p.fill(); err != nil {
			return cause(err)
		}
	}
	return f.ctx.Err()
}

func (f *filler) drop() {
	for _, p := range f.pending {
		_ = p.file.Close()
	}
	f.extents, f.pending = nil, nil
}

// create makes a file with exactly that mode.
func create(dir *entry, name string, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(dir.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	_ = unix.Fchmod(fd, mode) // a filesystem may have no modes
	return os.NewFile(uintptr(fd), name), nil
}

// ExplainFull adds the remedy to an error that says that a mount in memory has no room left.
func ExplainFull(m rootfs.Mount, err error) error {
	if !errors.Is(err, unix.ENOSPC) || m.Kind == rootfs.Bind {
		return err
	}
	flag := m.Target
	if m.Kind == rootfs.Overlay {
		flag = rootfs.Home // whose size it takes
	}
	return fmt.Errorf("%w: %s holds %s at most; remove some files, or raise that with --tmpfs %s:size=%s",
		unix.ENOSPC, m.Target, units.FormatSize(m.Size), flag, units.FlagSize(2*m.Size))
}
