package namespaces

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/internal/testenv"
)

// Overlay refuses a file as a layer in the place where older kernels refuse an ID-mapped directory.
func TestOverlayIsAskedAboutALayer(t *testing.T) {
	if !testenv.InChild(t, testenv.OwnMounts()) {
		return
	}
	dir := testenv.Tree(t, map[string]string{"file": ""})
	for name, refused := range map[string]bool{dir: false, dir + "/file": true} {
		layer, err := unix.OpenTree(unix.AT_FDCWD, name, unix.OPEN_TREE_CLONE)
		testenv.Check(t, err)
		if overlayRefuses(layer) != refused {
			t.Errorf("%s: refused is not %v", name, refused)
		}
		sysfile.Close(layer)
	}
}
