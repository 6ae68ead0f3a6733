//go:build !lean

package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// files implements harvest.Access. They live in the guest's memory, and end with it.
type files struct{ *box }

func (f files) Output(c *harvest.Collector) (*harvest.Harvest, error) {
	for _, m := range f.plan.Root.Scratch() { // the inner one comes later
		if m.Kind == rootfs.Tmpfs && (m.Target == rootfs.Home || m.Target == rootfs.Output) {
			c.MaxBytes = m.Size
		}
	}
	f.mutex.Lock()
	if f.collectors[c] == 0 {
		f.collectors[c] = f.lastID.Add(1)
	}
	request := wire.Request{Op: wire.Output, Subject: f.collectors[c]}
	f.mutex.Unlock()
	if c.Inline || c.CopyTo != nil {
		request.Number = 1 // with the contents
	}
	return f.collect(request, c, request.Number != 0)
}

func (f files) Products(limit int64) *harvest.Harvest {
	found, _ := f.collect(wire.Request{Op: wire.Products, Number: limit}, &harvest.Collector{MaxBytes: limit, Inline: true}, true)
	return found
}

func (f files) collect(request wire.Request, collector *harvest.Collector, withContent bool) (*harvest.Harvest, error) {
	found, c := &harvest.Harvest{}, f.call(request)
	defer c.close()
	for {
		r, err := c.next()
		if err == nil && !r.More {
			found.IsPastLimit = r.Number != 0
			return found, nil
		}
		whole := len(found.Files)
		if err == nil {
			err = c.accept(collector, found, r, withContent)
		}
		if errors.Is(err, harvest.ErrImpossible) {
			err = c.fail(err)
		}
		if err != nil && (r.Error != nil || f.channel.Err() != nil) { // which is not the host's failure
			found.Files, found.Skipped = found.Files[:whole], append(found.Skipped, harvest.Skip{Reason: err.Error()})
			return found, nil
		} else if err != nil {
			return found, err
		}
	}
}

func (c *call) accept(collector *harvest.Collector, found *harvest.Harvest, r wire.Reply, withContent bool) error {
	isFile, name := r.Kind == wire.Regular || r.Kind == wire.Executable, string(r.Name)
	var size int64
	if isFile && withContent {
		size = r.Number
	}
	switch {
	case r.Size != size:
		return harvest.ErrImpossible
	case r.Kind == wire.Directory:
		return collector.AcceptDirectory(found, name)
	case !isFile:
		return found.AcceptSkip(harvest.Skip{Path: name, Reason: r.Kind})
	}
	content := io.LimitReader(c, r.Size)
	err := collector.AcceptFile(found, harvest.File{Path: name, Size: r.Number, Executable: r.Kind == wire.Executable}, content)
	if err == nil {
		_, err = io.Copy(io.Discard, content) // of one that is left out
	}
	return err
}

func (f files) Read(untrustedPath string, limit int64) ([]byte, error) {
	c := f.call(wire.Request{Op: wire.Read, Name: []byte(untrustedPath), Number: limit})
	defer c.close()
	r, err := c.next()
	if err != nil {
		return nil, err
	}
	return c.content(r, limit)
}

func checkSize(inputs []sandbox.File) error {
	var total int64
	for _, input := range inputs {
		total += int64(len(input.Content))
	}
	if total > wire.MaxFiles {
		return fault.Invalid("--isolation microvm takes %s of files with a job, and these have %s: put them in a volume",
			units.FormatSize(wire.MaxFiles), units.FormatSize(total))
	}
	return nil
}

func (f files) Write(_ context.Context, inputs []harvest.Input) error {
	if err := checkSize(inputs); err != nil || len(inputs) == 0 {
		return err
	}
	c := f.call(wire.Request{Op: wire.Write})
	defer c.close()
	c.sendFiles(inputs)
	_, err := c.next()
	return err
}

// sendFiles leaves a failure to show in the answer.
func (c *call) sendFiles(inputs []sandbox.File) {
	for range inputs {
		c.box.watch.earn(c.box.watch.perReply)
	}
	_ = wire.SendFiles(c, inputs)
}

func (f files) Remove(untrustedPath string) {
	_, _ = f.ask(wire.Request{Op: wire.Remove, Name: []byte(untrustedPath)})
}

func (f files) Changes(volume rootfs.Mount) (list harvest.ChangeList) {
	c := f.call(wire.Request{Op: wire.Changes, Name: []byte(volume.Target)})
	defer c.close()
	for {
		r, err := c.next()
		if err != nil || !r.More {
			list.IsWhole = err == nil && r.Number != 0
			return list
		}
		if err := list.Accept(volume, harvest.Change{Path: string(r.Name), Kind: r.Kind}, r.Version); err != nil {
			_ = c.fail(err)
			return list
		}
	}
}

// maxSides bounds the bytes of a patch's files, before and after, and so the time that a guest can take over them.
const maxSides = 256 << 20

// Patch writes the text itself, so that it can name nothing outside the volume, nor in .git.
func (f files) Patch(ctx context.Context, volume rootfs.Mount) (string, error) {
	var text harvest.PatchText
	c := f.call(wire.Request{Op: wire.Patch, Name: []byte(volume.Target)})
	defer c.close()
	for room := int64(maxSides); ctx.Err() == nil; {
		var name string
		var sides [2]gitpatch.Side
		for i := range sides {
			r, err := c.next()
			if err != nil || !r.More {
				return text.String(), err
			}
			if room -= min(r.Size, maxSides); room < 0 {
				return "", fmt.Errorf("under --isolation microvm its files may have %s, before and after: remove large ones",
					units.FormatSize(maxSides))
			}
			name, sides[i].Mode = name+string(r.Name), r.Kind
			if sides[i].Content, err = c.content(r, harvest.MaxPatch); err != nil {
				return "", err
			}
		}
		if volume.IsFile { // whose name on the host the guest does not know
			name = path.Base(volume.Source)
		}
		if err := text.Accept(name, sides[0], sides[1]); errors.Is(err, harvest.ErrImpossible) {
			return "", c.fail(err)
		} else if err != nil {
			return "", err
		}
	}
	return "", ctx.Err()
}

func (files) CopyFrom(context.Context, harvest.Access) error { return errors.ErrUnsupported }

func (f files) IsFull(m rootfs.Mount) bool {
	r, _ := f.ask(wire.Request{Op: wire.IsFull, Name: []byte(m.Target)})
	return r.Number != 0
}
