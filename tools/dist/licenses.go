package main

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

var licenseFile = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents)`)

// A module is one that the program links.
type module struct {
	dir      string
	packages []string // their directories, beneath dir
}

// licenses gathers the terms of Go and of each module in the program, which ask to travel with it.
// A file's path is its module's, and then its own in that module.
func licenses() (tree, error) {
	modules, err := linkedModules()
	if err != nil {
		return nil, err
	}
	modules["go"] = module{dir: modules["golang.org/x/sys"].dir} // the same terms, which distributions take out of GOROOT
	found := tree{}
	for name, m := range modules {
		files, err := m.licenses()
		if err != nil {
			return nil, err
		}
		if len(files) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s: find its terms, and add their file's name to licenses.go",
				name, m.dir)
		}
		for file, content := range files {
			found[name+"/"+file] = content
		}
	}
	return found, nil
}

// linkedModules are those of either build, on any architecture.
func linkedModules() (map[string]module, error) {
	const format = "{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}"
	modules := map[string]module{}
	for _, arch := range architectures {
		for _, tags := range []string{"", "lean"} {
			command := exec.Command("go", "list", "-deps", "-tags="+tags, "-f", format, "./cmd/gojail")
			command.Env = buildEnvironment(arch)
			list, err := output(command)
			if err != nil {
				return nil, err
			}
			for line := range strings.Lines(string(list)) {
				fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
				name, dir := fields[0], fields[1]
				modules[name] = module{dir, append(modules[name].packages, "."+strings.TrimPrefix(fields[2], dir))}
			}
		}
	}
	return modules, nil
}

// licenses looks in each linked package and above it, since code that a module has copied keeps its own terms.
func (m module) licenses() (tree, error) {
	dirs := map[string]bool{".": true}
	for _, dir := range m.packages {
		for dir = path.Clean(dir); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	found := tree{}
	for dir := range dirs {
		entries, err := os.ReadDir(filepath.Join(m.dir, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenseFile.MatchString(entry.Name()) || path.Ext(entry.Name()) == ".go" {
				continue
			}
			name := path.Join(dir, entry.Name())
			if found[name], err = os.ReadFile(filepath.Join(m.dir, name)); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}
