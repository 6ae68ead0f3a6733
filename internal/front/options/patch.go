package options

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/rootfs"
)

// A PatchFile is where --patch goes. Its directory is opened before a program could put a link in its place.
type PatchFile struct {
	Workdir string // chooses among several volumes

	given  string
	dir    *os.Root
	stream *os.File // in place of dir
}

// AddPatch declares --patch.
func (o *Jail) AddPatch() {
	o.flags.StringVar(&o.patch, "patch", "", "write the changes to a cow volume to `FILE`, for git apply")
}

// OpenPatch finds out now, and not after the run, if the patch would have nowhere to go. It returns nil without --patch.
// A later step of a session need not name the volumes.
func (o *Jail) OpenPatch(spec *jail.Spec, hasAllVolumes bool) (_ *PatchFile, err error) {
	name := o.patch
	if name == "" {
		return nil, nil
	}
	p := &PatchFile{given: name, Workdir: spec.Dir}
	if hasAllVolumes {
		var volumes []string
		for _, v := range spec.Volumes {
			if v.Jail == "" {
				v.Jail, _ = filepath.Abs(v.Host)
			}
			if v.Mode == jail.CopyOnWrite {
				volumes = append(volumes, path.Clean(v.Jail))
			}
		}
		if _, err := p.choose(volumes); err != nil {
			return nil, err
		}
	}
	info, _ := os.Lstat(name)
	switch {
	case name == "-":
		p.stream = os.Stdout
	case slices.Contains([]string{"/dev/stdout", "/dev/stderr", "/dev/null"}, name) || strings.HasPrefix(name, "/dev/fd/"):
		p.stream, err = os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	case info != nil && info.IsDir() || strings.HasSuffix(name, "/"):
		err = errors.New("it is a directory; name a file")
	default:
		if err = unix.Access(filepath.Dir(name), unix.W_OK|unix.X_OK); err == nil {
			p.dir, err = os.OpenRoot(filepath.Dir(name))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--patch %s cannot be written: %w", name, err)
	}
	return p, nil
}

// choose returns the only volume, or else the innermost that has the working directory.
func (p *PatchFile) choose(volumes []string) (string, error) {
	slices.Sort(volumes)
	for _, volume := range slices.Backward(volumes) {
		if dir := path.Clean(p.Workdir); len(volumes) == 1 || dir == volume || rootfs.Beneath(dir, volume) {
			return volume, nil
		}
	}
	if len(volumes) == 0 {
		return "", errors.New("--patch is of a cow volume, and there is none: mount one, as in -v .:/work:cow")
	}
	return "", fmt.Errorf("--patch is of one cow volume, and there are %s: choose with --workdir", strings.Join(volumes, " and "))
}

// IsStream is true if Write can only add to it.
func (p *PatchFile) IsStream() bool { return p.stream != nil }

// Write replaces the file with one of a Result's Patches.
func (p *PatchFile) Write(patches map[string]string) error {
	volume, err := p.choose(slices.Collect(maps.Keys(patches)))
	if err != nil {
		return err
	}
	if p.stream != nil {
		_, err = p.stream.WriteString(patches[volume])
	} else {
		err = harvest.ReplaceFile(p.dir, filepath.Base(p.given), 0o666, strings.NewReader(patches[volume]))
	}
	if err != nil {
		return fmt.Errorf("cannot write --patch %s: %w", p.given, err)
	}
	return nil
}
