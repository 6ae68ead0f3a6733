package run

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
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
	err = os.MkdirAll(dir, 0o777)
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err == nil {
		out.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return out, fault.Invalid("--output %s cannot be written: %w", dir, err)
	}
	base, _, _ := plan.HostPath("", dir)
	for _, name := range own {
		resolved, _, _ := plan.HostPath("", name)
		folder, _, _ := plan.HostPath("", filepath.Dir(name))
		for _, file := range [...]string{resolved, filepath.Join(folder, filepath.Base(name))} {
			if name != "" && rootfs.Beneath(file, base) {
				out.spare = append(out.spare, strings.TrimPrefix(file[len(base):], "/"))
			}
		}
	}
	return out, nil
}

// collect gets the files and patches. They are all that a job without a program is for, so one that is missing fails it.
func (r *Run) collect(ctx context.Context) error {
	if r.plan.RunsNothing {
		return fault.InSpec(errors.Join(append(r.fetch(), r.collectPatches(ctx))...))
	}
	if r.plan.Job.Stage == plan.Compiling {
		r.collectProducts()
		return nil
	}
	err := errors.Join(r.collectFiles(), r.collectPatches(ctx))
	for _, missing := range r.fetch() {
		r.Result.Warn("%v", missing)
	}
	return err
}

func (r *Run) collectFiles() error {
	spec, output, files := &r.planner.Spec, r.supervisor.output, r.box.Collector
	if files == nil {
		return nil
	}
	files.Inline, files.CopyTo, files.Spare = r.streams.captured[0], output.root, output.spare
	files.Leave = files.Inline && spec.LeaveFiles
	if !files.Inline && files.CopyTo == nil {
		return nil
	}
	found, err := r.box.Files().Output(files)
	r.Result.Files, r.Result.Left = found.Files, found.Left
	for i, skip := range found.Skipped {
		// The last may be the one that says that there were too many.
		if i < maxNotes || i == len(found.Skipped)-1 {
			r.Result.Warn("left out %.300s: %s", path.Join(rootfs.Output, skip.Path), skip.Reason)
		} else if i == maxNotes {
			r.Result.Warn("left out %d more entries of %s", len(found.Skipped)-maxNotes-1, rootfs.Output)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s to %s: %w", rootfs.Output, spec.OutputDir, err)
	}
	return nil
}

// collectProducts takes what a compiler has made or changed in its directory.
func (r *Run) collectProducts() {
	found, box := r.box.Files().Products(r.planner.ProductRoom), r.plan.Box
	for _, file := range found.Files {
		name := path.Join(rootfs.Home, file.Path)
		isInput := func(in sandbox.File) bool { return in.Path == name && bytes.Equal(in.Content, file.Content) }
		isMounted := func(m rootfs.Mount) bool { return m.Target == name }
		if !slices.ContainsFunc(r.plan.Program.Files, isInput) && !slices.ContainsFunc(box.Root.Mounts, isMounted) {
			r.Result.Products = append(r.Result.Products, sandbox.File{Path: file.Path, Content: file.Content, Executable: file.Executable})
		}
	}
	r.Result.IsTooLarge = found.IsPastLimit
}

// fetch adds the files that the job has asked for, and returns why any is missing.
func (r *Run) fetch() (missing []error) {
	room, failed := int64(harvest.MaxFetch), 0
	for _, name := range r.plan.Job.Fetch {
		content, err := r.box.Files().Read(r.plan.JailPath(name), room)
		if err == nil {
			room -= int64(len(content))
			r.Result.Files = append(r.Result.Files, harvest.File{Path: name, Size: int64(len(content)), Content: content})
		} else if failed++; failed <= maxNotes {
			missing = append(missing, fmt.Errorf("cannot fetch %.300s: %w", r.plan.JailPath(name), err))
		}
	}
	if failed > maxNotes {
		missing = append(missing, fmt.Errorf("cannot fetch %d more files", failed-maxNotes))
	}
	return missing
}

func (r *Run) collectPatches(ctx context.Context) error {
	if !r.plan.Job.Diff {
		return nil
	}
	if ctx.Err() != nil { // that has ended the program, and its work is still wanted
		ctx = context.WithoutCancel(ctx)
	}
	r.Result.Patches = map[string]string{}
	for _, m := range r.plan.Box.Root.Mounts {
		if !plan.IsCowVolume(m) {
			continue
		}
		patch, err := r.box.Files().Patch(ctx, m)
		if err != nil {
			return fmt.Errorf("cannot make the patch of %s: %w", m.Target, err)
		}
		r.Result.Patches[m.Target] = patch
	}
	return nil
}

func (r *Run) collectChanges() {
	for _, m := range r.plan.Box.Root.Mounts {
		if !plan.IsCowVolume(m) || r.box.Collector == nil {
			continue
		}
		list := r.box.Files().Changes(m)
		r.Result.Changes = append(r.Result.Changes, list.Changes...)
		if r.box.Changes != nil {
			earlier := r.box.Changes[m.Target]
			r.Result.NewChanges, r.box.Changes[m.Target] = append(r.Result.NewChanges, list.Since(&earlier)...), list
		}
		if !list.IsWhole {
			r.Result.Warn("the changes to %s are not all listed: the limits are %d changes, %s of names and %d directories deep",
				m.Target, harvest.MaxChanges, units.FormatSize(harvest.MaxNames), harvest.MaxDepth)
		}
	}
}

func (r *Run) collectConnections() {
	if r.box.Proxy == nil {
		return
	}
	attempts, dropped := r.box.Proxy.Take()
	for _, attempt := range attempts {
		r.Result.Connections = append(r.Result.Connections, audit.Connection(attempt))
	}
	if dropped > 0 {
		r.Result.Warn("%d more connections were attempted than can be listed", dropped)
	}
}
