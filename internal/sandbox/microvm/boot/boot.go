// Package boot makes what a microVM boots from, out of a distribution's kernel package and gojail's own binary.
package boot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/toolcache"
)

// Files are sealed copies in memory, so that no monitor can change what a later one boots.
type Files struct {
	Kernel, Initrd *os.File
	InitrdSize     int64
}

// Prepare works without a usable cache too, only slower.
func Prepare(ctx context.Context, kernel, init string, cache toolcache.Store) (_ *Files, err error) {
	image, modules, err := cached(ctx, kernel, cache)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	defer modules.Close()
	f := &Files{}
	if f.Kernel, err = sealed(image, nil); err == nil {
		f.Initrd, err = sealed(modules, func(w io.Writer) error { return writeInit(w, init) })
	}
	if err == nil {
		f.InitrdSize, err = f.Initrd.Seek(0, io.SeekEnd)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close does nothing if f is nil.
func (f *Files) Close() {
	if f != nil {
		_, _ = f.Kernel.Close(), f.Initrd.Close()
	}
}

func cached(ctx context.Context, kernel string, cache toolcache.Store) (image, modules io.ReadCloser, err error) {
	const format, imageFile, modulesFile = 1, "kernel", "modules.cpio"
	var stat unix.Stat_t
	if err := unix.Stat(kernel, &stat); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", kernel, err)
	}
	sum := fnv.New64a()
	fmt.Fprint(sum, format, kernel, stat.Dev, stat.Ino, stat.Size, stat.Ctim)
	name := fmt.Sprintf("kernel-%x", sum.Sum64())
	unpacked := sync.OnceValues(func() ([2][]byte, error) { return unpack(kernel) })
	if !cache.Has(name, imageFile, modulesFile) {
		_ = cache.Build(ctx, name, func(dir string) error { // a failure of its own shows below
			parts, err := unpacked()
			if err != nil {
				return err
			}
			return errors.Join(os.WriteFile(dir+"/"+imageFile, parts[0], 0o644), os.WriteFile(dir+"/"+modulesFile, parts[1], 0o644))
		})
	}
	if cache.Has(name) {
		cache.Use(name)
		image, err := os.Open(cache.Dir(name) + "/" + imageFile)
		modules, otherErr := os.Open(cache.Dir(name) + "/" + modulesFile)
		if err == nil && otherErr == nil {
			return image, modules, nil
		}
		_, _ = image.Close(), modules.Close()
	}
	parts, err := unpacked()
	return io.NopCloser(bytes.NewReader(parts[0])), io.NopCloser(bytes.NewReader(parts[1])), err
}

// unpack returns the kernel's image, and an archive of its modules.
func unpack(kernel string) (parts [2][]byte, _ error) {
	image, release, err := readKernel(kernel)
	if err != nil {
		return parts, err
	}
	modules, err := readModules(kernel, release)
	var archive bytes.Buffer
	if err == nil {
		err = writeModules(&archive, modules)
	}
	return [2][]byte{image, archive.Bytes()}, err
}

// sealed returns a copy of source, followed by what rest writes unless that is nil.
func sealed(source io.Reader, rest func(io.Writer) error) (*os.File, error) {
	fd, err := unix.MemfdCreate("boot", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "a guest's boot file")
	if _, err = io.Copy(file, source); err == nil && rest != nil {
		err = rest(file)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
