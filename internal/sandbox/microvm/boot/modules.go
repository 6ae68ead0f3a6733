package boot

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A module is one that a guest loads.
type module struct {
	name    string
	content []byte
}

// moduleTree is a kernel's modules. An unpacked package has no modules.dep, so each is asked what it depends on.
type moduleTree struct {
	dir     string
	paths   map[string]string // by name
	isThere map[string]bool   // built in, or in loaded
	loaded  []module
}

// readModules returns those that a guest needs, each after those that it depends on.
func readModules(kernel, release string) ([]module, error) {
	t := &moduleTree{paths: map[string]string{}, isThere: map[string]bool{}}
	top := filepath.Dir(filepath.Dir(kernel))
	for _, dir := range [...]string{filepath.Dir(kernel), filepath.Join(top, "usr/lib/modules", release), filepath.Join(top, "lib/modules", release)} {
		if builtIn, err := os.ReadFile(dir + "/modules.builtin"); err == nil {
			t.dir = dir
			for path := range strings.FieldsSeq(string(builtIn)) {
				t.isThere[moduleName(path)] = true
			}
		}
	}
	if t.dir == "" {
		return nil, fmt.Errorf("the modules of %s are not in %s: install its whole package, or unpack that with dpkg -x",
			kernel, filepath.Join(top, "lib/modules", release))
	}
	_ = filepath.WalkDir(t.dir+"/kernel/", func(path string, entry fs.DirEntry, err error) error { // what is missing is named below
		if err == nil && !entry.IsDir() {
			t.paths[moduleName(path)] = path
		}
		return nil
	})
	for _, name := range [...]string{"virtio_mmio", "virtio_console", "9pnet_virtio", "9p", "overlay"} {
		if err := t.load(name); err != nil {
			return nil, err
		}
	}
	return t.loaded, nil
}

func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func (t *moduleTree) load(name string) error {
	if t.isThere[name] {
		return nil
	}
	t.isThere[name] = true
	path := t.paths[name]
	if path == "" {
		return fmt.Errorf("%s lacks the module %s, which a guest needs: use a general-purpose kernel, "+
			"such as Debian's linux-image-amd64, with --kernel", t.dir, name)
	}
	content, err := os.ReadFile(path)
	if err == nil && !strings.HasSuffix(path, ".ko") {
		content, err = decompress(content)
	}
	var file *elf.File
	if err == nil {
		file, err = elf.NewFile(bytes.NewReader(content))
	}
	if err != nil {
		return fmt.Errorf("the module %s cannot be read (%w): install its package again", path, err)
	}
	var info []byte
	if section := file.Section(".modinfo"); section != nil {
		info, _ = section.Data()
	}
	_, list, _ := strings.Cut("\x00"+string(info), "\x00depends=")
	list, _, _ = strings.Cut(list, "\x00")
	for needed := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		if err := t.load(moduleName(needed)); err != nil {
			return err
		}
	}
	t.loaded = append(t.loaded, module{name, content})
	return nil
}
