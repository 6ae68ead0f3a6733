package plan

import (
	"errors"
	"os"
	"path"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox/skeleton"
	"github.com/gojail/gojail/internal/toolcache"
	"github.com/gojail/gojail/rootfs"
)

// guardStores returns the mounts that keep a writable volume's jail from changing what later jails are made of.
func guardStores(volume rootfs.Mount) ([]rootfs.Mount, error) {
	if ModeOf(volume) != ReadWrite {
		return nil, nil
	}
	roots, err := guard(volume, string(skeleton.Own()), "its jails' roots", skeleton.Own().Prepare)
	if err != nil {
		return nil, err
	}
	caches, err := guard(volume, string(toolcache.Own()), "its compilers' caches", toolcache.Own().Prepare)
	return append(roots, caches...), err
}

func guard(volume rootfs.Mount, dir, content string, prepare func() error) ([]rootfs.Mount, error) {
	switch {
	case Holds(dir, volume.Source):
		return nil, fault.Invalid("the writable volume %s is in %s, where gojail keeps %s: use ro or cow",
			volume.Source, dir, content)
	case !Holds(volume.Source, dir):
		return nil, nil
	}
	_ = prepare() // or the jail could make it
	if _, err := os.Lstat(dir); errors.Is(err, os.ErrNotExist) {
		return nil, nil // the caller cannot make it, and so neither can the jail
	}
	source, info, err := HostPath("the directory in which gojail keeps "+content+",", dir)
	if err != nil {
		return nil, err
	}
	top := dir
	for top != "/" && Holds(volume.Source, path.Dir(top)) {
		top = path.Dir(top)
	}
	return []rootfs.Mount{privateBind(source, path.Join(volume.Target, dir[len(top):]), info)}, nil
}
