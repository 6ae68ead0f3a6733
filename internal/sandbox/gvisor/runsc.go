package gvisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gojail/gojail/rootfs"
)

// sidecars is the directory beside runsc in which newer releases keep gVisor's kernel and helpers.
const sidecars = "/gvisor-bin"

// An installation is gVisor's programs on the host.
type installation struct {
	dir    string
	mounts []rootfs.Mount // that put them in an outer box
}

func findRunsc() (installed installation, err error) {
	runsc, err := exec.LookPath("runsc")
	if err != nil {
		return installed, errors.New("--isolation gvisor needs runsc, which is not on PATH: " +
			"install gVisor (on Debian and Ubuntu: apt install runsc)")
	}
	if runsc, err = filepath.EvalSymlinks(runsc); err != nil {
		return installed, err
	}
	installed.dir = filepath.Dir(runsc)
	installed.add(runsc, runscPath)
	entries, err := os.ReadDir(installed.dir + sidecars)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return installed, fmt.Errorf("--isolation gvisor cannot read runsc's helpers: %w", err)
	}
	for _, entry := range entries {
		installed.add(installed.dir+sidecars+"/"+entry.Name(), bundle+sidecars+"/"+entry.Name())
	}
	return installed, nil
}

// add follows links, which would lead nowhere in the outer box. It skips what is no file: runsc says if it misses one.
func (i *installation) add(name, target string) {
	source, _ := filepath.EvalSymlinks(name)
	info, err := os.Stat(source)
	if err == nil && info.Mode().IsRegular() {
		file := rootfs.Mount{Kind: rootfs.Bind, Target: target, Source: source, IsFile: true, Private: true}
		i.mounts = append(i.mounts, file)
	}
}
