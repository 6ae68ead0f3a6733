package harvest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/text/units"
)

// MaxEntries is the most files and directories that one run returns.
const MaxEntries = 4096

// MaxNames bounds the bytes of all paths in a list of files or changes.
const MaxNames = 2 << 20

// A File is one that the program left.
type File struct {
	Path       string // relative to the output directory
	Size       int64
	Content    []byte // if Collector.Inline
	Executable bool
}

// A Skip is something that was left out.
type Skip struct{ Path, Reason string }

// A Collector gathers the regular files and directories in a jail's output directory. Used
// again on the same jail, it returns only what has changed.
type Collector struct {
	MaxBytes int64    // of apparent size, in total
	Inline   bool     // return the contents
	Leave    bool     // return a way to read them later, instead
	CopyTo   *os.Root // a host directory, opened before the program could replace it; or nil
	Spare    []string // beginnings of names that are not copied, since CopyTo has gojail's own files there

	seen, seenBefore map[string]Version
}

// A Version tells whether a file has changed.
type Version struct {
	Inode   uint64
	Size    int64
	Changed unix.Timespec
}

// A Harvest is what a Collector found.
type Harvest struct {
	Files   []File
	Dirs    []string // each after its parent
	Skipped []Skip
	Left    *Left // if Collector.Leave, and there are files

	IsPastLimit bool // of bytes, entries or names

	bytes          int64
	entries, names int
}

// Collect reads the directory name in dir. An error is the host's: the copy could not be made.
func (c *Collector) Collect(dir int, name string) (*Harvest, error) {
	h := &Harvest{}
	top, _ := pinOwn(dir, name)
	defer top.close()
	if !top.is(unix.S_IFDIR) {
		return h, nil // the program removed or replaced it
	}
	c.seenBefore, c.seen = c.seen, nil
	err := c.walk(h, top, "", 1)
	h.IsPastLimit = h.IsPastLimit || h.entries > MaxEntries || h.names > MaxNames
	if c.Leave && len(h.Files) > 0 {
		var failure error
		h.Left, failure = leave(top)
		if failure != nil {
			h.Files = nil
			h.skip("", failure.Error())
		}
	}
	return h, err
}

func (c *Collector) walk(h *Harvest, dir *entry, at string, depth int) error {
	dir.unlock()
	names, err := dir.names()
	if err != nil {
		h.skip(at, err.Error())
	}
	for i, name := range names {
		h.entries++
		if h.entries > MaxEntries {
			h.skip(path.Join(at, name),
				fmt.Sprintf("it and %d more beside it are past the limit of %d entries", len(names)-i-1, MaxEntries))
			return nil
		}
		h.names += len(at) + len(name)
		if h.names > MaxNames {
			h.skip(path.Join(at, name), fmt.Sprintf("it and %d more beside it are past the limit of %s of names",
				len(names)-i-1, units.FormatSize(MaxNames)))
			return nil
		}
		if err := c.visit(h, dir, path.Join(at, name), depth); err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) visit(h *Harvest, dir *entry, name string, depth int) error {
	e, err := pin(dir.fd, path.Base(name))
	defer e.close()
	switch {
	case err != nil:
		h.skip(name, err.Error())
	case c.spares(h, name):
	case e.is(unix.S_IFDIR) && depth > MaxDepth:
		h.skip(name, tooDeep(MaxDepth).Error())
	case e.is(unix.S_IFDIR):
		if err := c.keepDirectory(h, name); err != nil {
			return err
		}
		return c.walk(h, e, name, depth+1)
	case !c.isNew(name, e):
	case !e.is(unix.S_IFREG):
		h.skip(name, "it is not a regular file or a directory")
	case e.Size > c.MaxBytes-h.bytes:
		h.IsPastLimit = true
		h.skip(name, fmt.Sprintf("its %s would take the total past %s, the size of the tmpfs",
			units.FormatSize(e.Size), units.FormatSize(c.MaxBytes)))
	default:
		h.bytes += e.Size
		return c.take(h, e, name)
	}
	return nil
}

func (c *Collector) spares(h *Harvest, name string) bool {
	isOwn := slices.ContainsFunc(c.Spare, func(own string) bool { return strings.HasPrefix(name, own) })
	if isOwn {
		h.skip(name, "it would replace gojail's audit log, policy or skeletons")
	}
	return isOwn
}

func (c *Collector) keepDirectory(h *Harvest, name string) error {
	if h.Dirs = append(h.Dirs, name); c.CopyTo == nil {
		return nil
	}
	return makeDirectory(c.CopyTo, name)
}

func (c *Collector) isNew(name string, e *entry) bool {
	if c.seen == nil {
		c.seen = map[string]Version{}
	}
	c.seen[name] = Version{e.Ino, e.Size, e.Ctim}
	return c.seenBefore[name] != c.seen[name]
}

func (c *Collector) take(h *Harvest, e *entry, name string) error {
	e.unlock()
	source, err := e.open()
	if err != nil {
		h.skip(name, err.Error())
		return nil
	}
	defer source.Close()
	file := File{Path: name, Size: e.Size, Executable: e.Mode&0o100 != 0}
	return c.keepFile(h, file, io.LimitReader(source, e.Size), c.Inline && !c.Leave)
}

func (c *Collector) keepFile(h *Harvest, file File, content io.Reader, isInline bool) error {
	if isInline {
		file.Content = make([]byte, file.Size)
		n, _ := io.ReadFull(content, file.Content) // short only if a session's thread cut it meanwhile
		file.Content, file.Size = file.Content[:n], int64(n)
		content = bytes.NewReader(file.Content)
	}
	h.Files = append(h.Files, file)
	if c.CopyTo == nil {
		return nil
	}
	mode := fs.FileMode(0o666)
	if file.Executable {
		mode = 0o777
	}
	return ReplaceFile(c.CopyTo, file.Path, mode, content)
}

func (h *Harvest) skip(name, reason string) { h.Skipped = append(h.Skipped, Skip{name, reason}) }
