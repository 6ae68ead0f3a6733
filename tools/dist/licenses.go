package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// licenses gathers the terms of Go and of each module in the full build, which ask to travel with it.
func licenses() (tree, error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
	sources := map[string]string{}
	for _, arch := range architectures {
		command := exec.Command("go", "list", "-deps", "-f", format, "./cmd/gojail")
		command.Env = buildEnvironment(arch)
		list, err := output(command)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(list)) {
			module, dir, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			sources[module] = dir
		}
	}
	sources["go"] = sources["golang.org/x/sys"] // the same terms, which distributions take out of GOROOT
	found := tree{}
	for module, dir := range sources {
		before := len(found)
		for _, pattern := range []string{"LICENSE*", "COPYING*", "NOTICE*", "PATENTS"} {
			if err := found.add("share/doc/gojail/licenses/"+module, dir, pattern); err != nil {
				return nil, err
			}
		}
		if len(found) == before {
			return nil, fmt.Errorf("%s has no licence file in %s: find its terms, and add their file's name to licenses.go",
				module, dir)
		}
	}
	return found, nil
}
