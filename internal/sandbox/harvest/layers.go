package harvest

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// A comparison walks an overlay's upper layer beside its source, so it costs by what has changed.
type comparison struct {
	maxDepth int
	// differs gets each name that the jail has touched, with nil for the side that lacks it. It may return fs.SkipDir.
	differs func(name string, upper, lower *entry) error
	// failed decides whether the walk goes on past something that it cannot look into.
	failed func(name string, err error) error
}

// directory compares a directory of the upper layer with lower, which may be nil. An opaque
// one hides everything that lower has at any depth.
func (c *comparison) directory(upper, lower *entry, at string, opaque bool, depth int) error {
	defer upper.unlock()()
	names, err := upper.names()
	if err == nil && depth > c.maxDepth && len(names) > 0 {
		err = tooDeep(c.maxDepth)
	}
	opaque = opaque || upper.isOpaque()
	if err == nil && opaque && lower.is(unix.S_IFDIR) {
		var hidden []string
		hidden, err = lower.names()
		names = slices.Compact(slices.Sorted(slices.Values(append(names, hidden...))))
	}
	if err != nil {
		return c.failed(at, cause(err))
	}
	for _, name := range names {
		if err := c.entry(upper, lower, path.Join(at, name), opaque, depth); err != nil {
			return err
		}
	}
	return nil
}

func tooDeep(limit int) error { return fmt.Errorf("it is more than %d directories deep", limit) }

func (c *comparison) entry(upperDir, lowerDir *entry, name string, opaque bool, depth int) error {
	upper, err := pin(upperDir.fd, path.Base(name))
	defer upper.close()
	switch {
	case errors.Is(err, unix.ENOENT) && !opaque: // a process has just removed it
		return nil
	case err != nil && !errors.Is(err, unix.ENOENT):
		return c.failed(name, err)
	case upper.isWhiteout():
		upper = nil
	}
	var lower *entry
	if lowerDir.is(unix.S_IFDIR) {
		lower, _ = pin(lowerDir.fd, path.Base(name))
		defer lower.close()
	}
	if upper == nil && lower == nil {
		return nil
	}
	switch err := c.differs(name, upper, lower); {
	case err == fs.SkipDir: //nolint:errorlint // it is never wrapped
		return nil
	case err != nil || !upper.is(unix.S_IFDIR):
		return err
	}
	return c.directory(upper, lower, name, opaque, depth+1)
}
