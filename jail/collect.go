package jail

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// maxNotes bounds the hints and warnings of one kind, whose number is up to the program.
const maxNotes = 20

// An outputDir is where the files in /tmp/out are copied to.
type outputDir struct {
	root  *os.Root
	spare []string
}

// openOutputDir finds out now, and not after the run, if the files would have nowhere to go.
// own are gojail's files, which the program must not be able to replace.
func openOutputDir(dir string, own ...string) (out outputDir, err error) {
	if err = os.MkdirAll(dir, 0o777); err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err == nil {
		out.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return out, invalid("--output %s cannot be written: %w", dir, err)
	}
	base, _, _ := hostPath("", dir)
	for _, name := range own {
		resolved, _, _ := hostPath("", name)
		folder, _, _ := hostPath("", filepath.Dir(name))
		for _, file := range [...]string{resolved, filepath.Join(folder, filepath.Base(name))} {
			if resolved != "" && rootfs.Beneath(file, base) {
				out.spare = append(out.spare, strings.TrimPrefix(file[len(base):], "/"))
			}
		}
	}
	return out, nil
}

func (r *Result) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, printable.Line(fmt.Sprintf(format, args...)))
}

// scratch calls visit with each mount that lives in memory, and its descriptor.
func (c *cell) scratch(visit func(m rootfs.Mount, fd int)) {
	for i, m := range c.walls.Root.Scratch() {
		if fds := c.Handles().Scratch; i < len(fds) && fds[i] >= 0 {
			visit(m, fds[i])
		}
	}
}

func (r *run) collectFiles(files *harvest.Collector) error {
	files.Inline, files.CopyTo, files.Spare = r.spec.Stdout == nil, r.output.root, r.output.spare
	files.Leave = files.Inline && r.spec.LeaveFiles
	dir, name := -1, ""
	r.cell.scratch(func(m rootfs.Mount, fd int) {
		if m.Kind == rootfs.Tmpfs && m.Target == rootfs.Home {
			dir, name, files.MaxBytes = fd, path.Base(rootfs.Output), m.Size
		} else if m.Kind == rootfs.Tmpfs && m.Target == rootfs.Output {
			dir, name, files.MaxBytes = fd, ".", m.Size
		}
	})
	if dir < 0 || !files.Inline && files.CopyTo == nil {
		return nil
	}
	found, err := files.Collect(dir, name)
	r.result.left = found.Left
	for _, file := range found.Files {
		r.result.Files = append(r.result.Files, File(file))
	}
	for i, skip := range found.Skipped {
		// The last may be the one that says that there were too many.
		if i < maxNotes || i == len(found.Skipped)-1 {
			r.result.warn("left out %.300s: %s", path.Join(rootfs.Output, skip.Path), skip.Reason)
		} else if i == maxNotes {
			r.result.warn("left out %d more entries of %s", len(found.Skipped)-maxNotes-1, rootfs.Output)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s to %s: %w", rootfs.Output, r.spec.OutputDir, err)
	}
	return nil
}

func (r *run) collectChanges() {
	if !r.hasVolume(CopyOnWrite) {
		return
	}
	r.cell.scratch(func(m rootfs.Mount, fd int) {
		if m.Kind != rootfs.Overlay {
			return
		}
		changes, complete := harvest.Changes(fd, m)
		for _, change := range changes {
			r.result.Changes = append(r.result.Changes, Change(change))
		}
		if !complete {
			r.result.warn("the changes to %s are not all listed: the limits are %d changes, %s of names and %d directories deep",
				m.Target, harvest.MaxChanges, units.FormatSize(harvest.MaxNames), harvest.MaxDepth)
		}
	})
}

// serveEgress starts a jail's proxy. current gives the run on whose behalf it asks the policy.
func (s *supervisor) serveEgress(c *cell, current func() *record) (*egress.Proxy, error) {
	proxy, err := s.overseer.serve(s.egress, c.Handles().Listener, current)
	if err != nil {
		return nil, fmt.Errorf("cannot start the egress proxy: %w", err)
	}
	proxy.WatchClients(c.Handles().ProcNet)
	return proxy, nil
}

func (r *run) collectConnections() {
	if r.proxy == nil {
		return
	}
	attempts, dropped := r.proxy.Take()
	for _, attempt := range attempts {
		r.result.Connections = append(r.result.Connections, Connection(attempt))
	}
	if dropped > 0 {
		r.result.warn("%d more connections were attempted than can be listed", dropped)
	}
}
