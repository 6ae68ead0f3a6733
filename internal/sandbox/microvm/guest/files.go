package guest

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/rootfs"
)

func (s *server) serveFiles(c *call) {
	files, name := s.box.Files().(*harvest.Files), string(c.Name)
	var volume rootfs.Mount
	if i := slices.IndexFunc(s.plan.Root.Mounts, func(m rootfs.Mount) bool { return m.Target == name }); i >= 0 {
		volume = s.plan.Root.Mounts[i]
	}
	switch c.Op {
	case wire.Output:
		found, _ := files.Output(s.collector(c.Subject)) // only a copy can fail
		c.list(found, c.Number != 0)
	case wire.Products:
		c.list(files.Products(c.Number), true)
	case wire.Read:
		content, err := files.Read(name, c.Number)
		_ = c.send(wire.Reply{Error: wire.ErrorOf(err)}, content)
	case wire.Write:
		inputs, err := wire.ReceiveFiles(c.in)
		if err == nil {
			err = files.Write(context.Background(), inputs)
		}
		giveBack(inputs, 0)()
		c.conclude(err)
	case wire.Remove:
		files.Remove(name)
		c.conclude(nil)
	case wire.Changes:
		list := files.Changes(volume)
		for i, change := range list.Changes {
			_ = c.reply(wire.Reply{More: true, Name: []byte(change.Path), Kind: change.Kind, Version: list.Versions[i]})
		}
		c.say(list.IsWhole)
	case wire.Patch:
		c.conclude(files.Differences(context.Background(), volume, c.sendSides))
	case wire.IsFull:
		c.say(files.IsFull(volume))
	}
}

func (s *server) collector(id int64) *harvest.Collector {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.collectors[id] == nil {
		s.collectors[id] = &harvest.Collector{Leave: true}
	}
	return s.collectors[id]
}

func (c *call) send(r wire.Reply, content []byte) error {
	r.Size = int64(len(content))
	err := c.reply(r)
	if err == nil {
		_, err = c.stream.Write(content)
	}
	return err
}

func (c *call) sendSides(name string, before, after gitpatch.Side) error {
	_ = c.send(wire.Reply{More: true, Name: []byte(name), Kind: before.Mode}, before.Content)
	return c.send(wire.Reply{More: true, Kind: after.Mode}, after.Content)
}

func (c *call) list(found *harvest.Harvest, withContent bool) {
	defer found.Left.Close()
	for _, dir := range found.Dirs {
		_ = c.reply(wire.Reply{More: true, Name: []byte(dir), Kind: wire.Directory})
	}
	for _, file := range found.Files {
		r := wire.Reply{More: true, Name: []byte(file.Path), Kind: wire.Regular, Number: file.Size}
		if file.Executable {
			r.Kind = wire.Executable
		}
		if !withContent || found.Left == nil {
			_ = c.send(r, file.Content)
			continue
		}
		r.Size = file.Size
		_ = c.reply(r)
		content := found.Left.Open(file.Path, file.Size)
		sent, _ := io.Copy(c.stream, content)
		_ = content.Close()
		for missing := file.Size - sent; missing > 0; missing -= 4096 { // a session's thread has cut it meanwhile
			_, _ = c.stream.Write(bytes.Repeat([]byte{0}, int(min(missing, 4096))))
		}
	}
	for _, skip := range found.Skipped {
		_ = c.reply(wire.Reply{More: true, Name: []byte(skip.Path), Kind: skip.Reason})
	}
	c.say(found.IsPastLimit)
}
