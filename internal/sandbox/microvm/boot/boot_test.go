package boot

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/toolcache"
)

func TestTheNewestKernelIsChosenByNumber(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{
		"vmlinuz-6.1.0-9-amd64": "", "vmlinuz-6.12.3-amd64": "", "vmlinuz-6.9.0-amd64": "", "vmlinuz-0-rescue-99": "", "config-7.0": "",
	})
	if got := newest(dir); got != dir+"/vmlinuz-6.12.3-amd64" || newest(t.TempDir()) != "" {
		t.Errorf("got %s", got)
	}
}

func TestAKernelIsUnpackedOnceOrEachTime(t *testing.T) {
	kernel, err := FindKernel(testenv.Kernel(t))
	testenv.Check(t, err)
	store := toolcache.Store(t.TempDir() + "/cache")
	imageFrom := func(store toolcache.Store) []byte {
		files, err := Prepare(t.Context(), kernel, os.DevNull, store)
		testenv.Check(t, err)
		defer files.Close()
		image, _ := io.ReadAll(io.NewSectionReader(files.Kernel, 0, maxImage))
		return image
	}
	image := imageFrom(store)
	if !bootsDirectly(image) || !slices.Equal(image, imageFrom("/dev/null/cache")) {
		t.Fatal("the kernel was not unpacked, with a cache or without")
	}
	kept, _ := filepath.Glob(string(store) + "/*/kernel")
	if testenv.Check(t, os.WriteFile(kept[0], []byte("cached"), 0)); string(imageFrom(store)) != "cached" {
		t.Error("the cache was not used")
	}

	packed := testenv.Content(t, kernel)
	_, release, _ := parseBzImage([]byte(packed))
	modules := "lib/modules/" + release
	for want, files := range map[string]map[string]string{
		"is damaged":                   {"boot/k": packed[:1<<18]},
		"is not a Linux kernel":        {"boot/k": ""},
		"are not in":                   {"boot/k": string(image)},
		"lacks the module virtio_mmio": {"boot/k": string(image), modules + "/modules.builtin": ""},
		"virtio_mmio.ko.xz cannot be":  {"boot/k": string(image), "usr/" + modules + "/modules.builtin": "", "usr/" + modules + "/kernel/virtio_mmio.ko.xz": "text"},
	} {
		if _, err := unpack(testenv.Tree(t, files) + "/boot/k"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
