package harvest

import (
	"context"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// An Input is a file that the caller gives a jail.
type Input struct {
	Path       string // clean and absolute
	Content    []byte
	Executable bool
}

// Mode returns the file's mode, where it would otherwise have the given one.
func (in *Input) Mode(otherwise uint32) uint32 {
	if in.Executable {
		return 0o755
	}
	return otherwise
}

// A draft is an Input that has been written beside its place.
type draft struct {
	*Input
	name string // "" for a volume that is one file, which can only be written over
}

// Write puts files into a box's writable mounts. One that is replaced keeps its mode. They take their
// places only once all have been written, so a failure leaves the old ones as they were.
func (f *Files) Write(ctx context.Context, inputs []Input) error {
	if len(inputs) == 0 {
		return nil
	}
	return f.Owner.act(func() (err error) {
		batch := filler{ctx: ctx, files: f}
		defer batch.drop()
		var drafts []draft
		for i := 0; i < len(inputs) && err == nil; i++ {
			var d draft
			d, err = f.writeDraft(&batch, &inputs[i], i == len(inputs)-1)
			drafts = append(drafts, d)
		}
		for _, d := range drafts {
			if err == nil {
				err = f.install(ctx, d)
			}
			if err != nil && d.name != "" {
				f.removeDraft(d)
			}
		}
		return err
	})
}

func writeError(in *Input, m *Mount, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", in.Path, ExplainFull(m.Mount, err))
}

func (f *Files) writeDraft(batch *filler, in *Input, isLast bool) (d draft, err error) {
	d.Input = in
	p, err := f.locate(in.Path, writing)
	defer p.close()
	mode := uint32(0o644)
	if err == nil && p.entry != nil {
		mode, err = p.entry.Mode&0o777, refuseIrregular(p.entry)
	}
	if err == nil && p.dir != nil {
		var file *os.File
		d.name = draftName()
		if file, err = create(p.dir, d.name, in.Mode(mode)); err == nil {
			err = batch.add(&p.mount, file, []Extent{{Length: int64(len(in.Content))}}, func() error {
				_, err := file.Write(in.Content)
				return err
			})
		}
	}
	if err == nil && isLast {
		err = batch.flush()
	}
	return d, writeError(in, &p.mount, err)
}

func (f *Files) install(ctx context.Context, d draft) error {
	p, err := f.locate(d.Path, writing)
	defer p.close()
	if err == nil && p.dir != nil {
		err = unix.Renameat(p.dir.fd, d.name, p.dir.fd, p.name)
	} else if err == nil {
		err = f.overwrite(ctx, &p, d.Content, d.Mode(p.entry.Mode&0o777))
	}
	return writeError(d.Input, &p.mount, err)
}

// overwrite is for a volume that is one file.
func (f *Files) overwrite(ctx context.Context, p *place, content []byte, mode uint32) error {
	file, err := os.OpenFile(procPath(p.entry.fd), os.O_WRONLY, 0)
	if err != nil {
		return cause(err)
	}
	batch, size := filler{ctx: ctx, files: f}, int64(len(content))
	_ = batch.add(&p.mount, file, []Extent{{Length: size}}, func() error { // one is too few to flush
		if _, err := file.Write(content); err != nil {
			return err
		}
		_ = file.Chmod(os.FileMode(mode))
		return file.Truncate(size)
	})
	return batch.flush()
}

func (f *Files) removeDraft(d draft) {
	p, err := f.locate(path.Join(path.Dir(d.Path), d.name), reading)
	defer p.close()
	if err == nil && p.dir != nil {
		_ = unix.Unlinkat(p.dir.fd, p.name, 0)
	}
}
