package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// Gojail returns the command under test: $GOJAIL, or else what `make build` puts in dir, which
// must be absolute. checkout is the path to the module's root.
func Gojail(checkout, dir string) (string, error) {
	if given := os.Getenv("GOJAIL"); given != "" {
		return filepath.Abs(given)
	}
	if output, err := exec.Command("make", "-s", "-C", checkout, "build", "BIN="+dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, output)
	}
	return dir + "/gojail", nil
}

// DependOnSources keeps `go test` from reusing a result once the command's source has changed.
// It must be called from a test.
func DependOnSources(checkout string) {
	for _, dir := range []string{"cmd", "internal", "jail", "rootfs", "seccomp", "tools"} {
		_ = filepath.WalkDir(filepath.Join(checkout, dir), func(string, fs.DirEntry, error) error { return nil })
	}
}
