package boot

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// An archive is a part of the guest's first filesystem. The kernel unpacks one after another.
type archive struct {
	*cpio.Writer
	has map[string]bool
	err error
}

func newArchive(w io.Writer) *archive {
	return &archive{Writer: cpio.NewWriter(w), has: map[string]bool{"/": true}}
}

func (a *archive) add(name string, kind cpio.FileMode, content []byte) {
	if a.has[name] {
		return
	}
	a.has[name] = true
	a.add(path.Dir(name), cpio.TypeDir, nil)
	err := a.WriteHeader(&cpio.Header{Name: name[1:], Mode: kind | 0o755, Size: int64(len(content))})
	if err == nil {
		_, err = a.Write(content)
	}
	a.err = errors.Join(a.err, err)
}

func (a *archive) addFile(name, source string) {
	content, err := os.ReadFile(source)
	a.err = errors.Join(a.err, err)
	a.add(name, cpio.TypeReg, content)
}

func (a *archive) finish() error { return errors.Join(a.err, a.Close()) }

func writeModules(w io.Writer, modules []module) error {
	a := newArchive(w)
	for i, m := range modules {
		a.add(fmt.Sprintf("%s/%02d-%s", wire.Modules, i, m.name), cpio.TypeReg, m.content)
	}
	return a.finish()
}

func writeInit(w io.Writer, init string) error {
	a := newArchive(w)
	a.addFile(pid1.GuestName, init)
	a.add("/proc/self/exe", cpio.TypeSymlink, []byte(pid1.GuestName)) // by which the lean build finds the full one
	if loader := loaderOf(init); loader != "" {
		a.addFile(loader, loader)
		a.addLibraries()
	}
	return a.finish()
}

// loaderOf is not empty for a program that embeds gojail and uses cgo.
func loaderOf(program string) string {
	file, err := elf.Open(program)
	if err != nil {
		return ""
	}
	defer file.Close()
	for _, p := range file.Progs {
		if p.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(p.Open())
			return strings.TrimRight(string(name), "\x00")
		}
	}
	return ""
}

// addLibraries puts those that this process has loaded where a loader looks by default.
func (a *archive) addLibraries() {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		_, name, isFile := strings.Cut(strings.TrimSuffix(line, " (deleted)\n"), " /")
		if name = "/" + strings.TrimSpace(name); !isFile || !strings.Contains(name, ".so") {
			continue
		}
		if library, err := elf.Open(name); err == nil {
			names, _ := library.DynString(elf.DT_SONAME)
			_ = library.Close()
			if len(names) > 0 && !a.has["/lib/"+names[0]] {
				a.addFile("/lib/"+names[0], name)
				a.add("/lib64/"+names[0], cpio.TypeSymlink, []byte("/lib/"+names[0]))
			}
		}
	}
}
