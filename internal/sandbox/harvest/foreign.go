package harvest

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/rootfs"
)

// What a guest has found is taken only if this package could have found it, within the same limits.

// ErrImpossible refuses an entry that no honest guest reports.
var ErrImpossible = errors.New("the guest has reported a file that cannot be")

// isRelative is like fs.ValidPath, but takes names that are not UTF-8.
func isRelative(untrustedName string, maxDepth int) bool {
	return fs.ValidPath(strings.ToValidUTF8(untrustedName, "?")) && untrustedName != "." &&
		!strings.Contains(untrustedName, "\x00") && strings.Count(untrustedName, "/") <= maxDepth
}

func (h *Harvest) count(untrustedName string) error {
	const lastSkips = 2 * (MaxDepth + 1) // one for each directory that was left when a limit was reached
	h.entries, h.names = h.entries+1, h.names+len(untrustedName)
	if h.entries > 2*MaxEntries+lastSkips || h.names > 3*MaxNames {
		return ErrImpossible
	}
	return nil
}

// admit reports whether an entry is to be kept. Its directory must have been, since a link could lie there otherwise.
func (c *Collector) admit(h *Harvest, untrustedName string) (bool, error) {
	if h.count(untrustedName) != nil || len(h.Files)+len(h.Dirs) >= MaxEntries || !isRelative(untrustedName, MaxDepth) {
		return false, ErrImpossible
	}
	dir := path.Dir(untrustedName)
	return (dir == "." || slices.Contains(h.Dirs, dir)) && !c.spares(h, untrustedName), nil
}

// AcceptDirectory takes one from a guest.
func (c *Collector) AcceptDirectory(h *Harvest, untrustedName string) error {
	if isKept, err := c.admit(h, untrustedName); !isKept {
		return err
	}
	return c.keepDirectory(h, untrustedName)
}

// AcceptFile takes one from a guest, which cannot keep it for later.
func (c *Collector) AcceptFile(h *Harvest, untrusted File, content io.Reader) error {
	if untrusted.Size < 0 || untrusted.Size > c.MaxBytes-h.bytes {
		return ErrImpossible
	}
	h.bytes += untrusted.Size
	if isKept, err := c.admit(h, untrusted.Path); !isKept {
		return err
	}
	return c.keepFile(h, untrusted, content, c.Inline)
}

// AcceptSkip takes one from a guest.
func (h *Harvest) AcceptSkip(untrusted Skip) error {
	const maxReason = 300
	h.skip(untrusted.Path, strings.Clone(untrusted.Reason[:min(len(untrusted.Reason), maxReason)]))
	return h.count(untrusted.Path)
}

// Accept takes a change from a guest.
func (l *ChangeList) Accept(volume rootfs.Mount, untrusted Change, v Version) error {
	rest, isInside := strings.CutPrefix(untrusted.Path, volume.Target+"/")
	isInside = isInside && isRelative(rest, MaxDepth) || untrusted.Path == volume.Target
	l.names += len(untrusted.Path)
	if !isInside || len(l.Changes) == MaxChanges ||
		l.names > MaxNames || !slices.Contains([]string{added, modified, deleted}, untrusted.Kind) {
		return ErrImpossible
	}
	l.Changes, l.Versions = append(l.Changes, untrusted), append(l.Versions, v)
	return nil
}

// Accept is Add for a guest.
func (t *PatchText) Accept(untrustedName string, before, after gitpatch.Side) error {
	isSide := func(s gitpatch.Side) bool {
		return slices.Contains([]string{gitpatch.Regular, gitpatch.Executable, gitpatch.Link}, s.Mode) || s.Mode == "" && len(s.Content) == 0
	}
	if !isRelative(untrustedName, 2*maxTreeDepth) || slices.ContainsFunc(strings.Split(untrustedName, "/"), isGits) ||
		!isSide(before) || !isSide(after) || before.Mode+after.Mode == "" {
		return ErrImpossible
	}
	if err := t.Add(untrustedName, before, after); err != nil {
		return aboutName(untrustedName, err)
	}
	return nil
}
