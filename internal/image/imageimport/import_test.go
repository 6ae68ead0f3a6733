package imageimport

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/testenv"
)

func TestEveryCompressionAndContainer(t *testing.T) {
	for _, compress := range []func([]byte) []byte{plain, gzipped, zstandard} {
		f, l, layer := newFixture(t), layout{}, layerOf("a=1")
		image := l.imageWith(configOf(runtime.GOARCH, layer), compress, layer)
		l.offering(image)
		check(f.importPath(l.directory(t), "directory"))
		check(f.importBytes(compress(l.tar()), "file"))

		r, w, err := os.Pipe()
		check(err)
		go func() { must(w.Write(compress(l.tar()))); w.Close() }()
		must(f.Import(r, must(imagestore.ParseReference("pipe"))))
		r.Close()

		for _, name := range []string{"directory", "file", "pipe"} {
			f.wantTree(name, "a=1")
			if got := f.open(name); got.Digest != image.Digest.String() || !slices.Equal(got.Env, []string{"PATH=/bin", "TEXT=a\nb"}) {
				t.Errorf("%s: %+v", name, got)
			}
		}
	}
}

func TestEveryDigestIsVerified(t *testing.T) {
	for _, part := range []string{"index", "manifest", "config", "layer"} {
		for fault, damage := range map[string]func([]byte) []byte{
			"altered":   func(b []byte) []byte { b[9] ^= 1; return b }, // In gzip, a byte that changes no content.
			"longer":    func(b []byte) []byte { return append(b, '\n') },
			"cut short": func(b []byte) []byte { return b[:len(b)-1] },
		} {
			t.Run(part+" "+fault, func(t *testing.T) {
				f, l := newFixture(t), layout{}
				image := l.image(layerOf("a"))
				index := l.index(image)
				path := blobPath(map[string]v1.Descriptor{"index": index, "manifest": image, "config": l.parts(image).Config, "layer": l.parts(image).Layers[0]}[part])
				l[path] = damage(l[path])
				f.wantRefused(f.importBytes(l.offering(index).tar(), "x"), "digest mismatch")
			})
		}
	}
}

func TestInconsistentImagesAreRefused(t *testing.T) {
	layer, nul := layerOf("a"), configOf("")
	nul.Config.Env = []string{"A=\x00B=1"}
	for want, build := range map[string]func(layout) v1.Descriptor{
		"diff ID digest mismatch": func(l layout) v1.Descriptor { return l.imageWith(configOf("", layerOf("b")), gzipped, layer) },
		"its config lists 0":      func(l layout) v1.Descriptor { return l.imageWith(configOf(""), gzipped, layer) },
		"holds a NUL":             func(l layout) v1.Descriptor { return l.imageWith(nul, plain) },
		"not a whole tar":         func(l layout) v1.Descriptor { return l.image([]byte("junk")) },
		"is for linux/s390x":      func(l layout) v1.Descriptor { return on(hostPlatform, l.foreignImage()) },
		"holds no image":          func(l layout) v1.Descriptor { return l.blob("", []byte(`{"manifests":[]}`)) },
		"neither an index":        func(l layout) v1.Descriptor { return l.blob("", []byte(`{"fsLayers":[]}`)) },
		"artifacts of type":       func(l layout) v1.Descriptor { return l.blob("", []byte(`{"config":{"mediaType":"chart"}}`)) },
		"limit of 8 MiB":          func(l layout) v1.Descriptor { d := l.image(); d.Size = 1 << 40; return d },
		"limit of 1024 manifests": func(l layout) v1.Descriptor {
			desc := l.foreignImage()
			for range 12 {
				desc = l.index(desc, desc)
			}
			return desc
		},
	} {
		t.Run(want, func(t *testing.T) {
			f, l := newFixture(t), layout{}
			f.wantRefused(f.importBytes(l.offering(build(l)).tar(), "x"), want)
		})
	}
}

func TestWhatIsNotAnArchive(t *testing.T) {
	f := newFixture(t)
	f.wantRefused(f.importBytes(layerOf("bin/sh"), "x"), "--rootfs")
	f.wantRefused(f.importBytes(nil, "x"), "neither an OCI layout")
	f.wantRefused(f.importBytes([]byte("text"), "x"), "not a whole tar")
	f.wantRefused(f.importBytes(layerOf("index.json={"), "x"), "index.json: it is not the JSON")
	f.wantRefused(f.importBytes(layerOf("index.json->index.json"), "x"), "neither an OCI layout")
	f.wantRefused(f.importBytes(layerOf(`manifest.json=[{"Config":"../x"}]`), "x"), "not in the archive")
	dir := t.TempDir()
	check(syscall.Mkfifo(filepath.Join(dir, "index.json"), 0o600))
	f.wantRefused(f.importPath(dir, "x"), "not a regular file")
}

func TestChoosingAmongImages(t *testing.T) {
	l := layout{}
	one, two, three := l.image(layerOf("one")), l.image(layerOf("two")), l.image(layerOf("three"))
	absent := on("linux/riscv64", describe([]byte("docker save leaves out other platforms")))
	multi := l.index(absent, on("unknown/unknown", one), on(hostPlatform+"/v9", two), on(hostPlatform, three))
	archive := l.offering(named("v1", one), named("example.test/app:v1", two), named("multi", multi), named("old", l.foreignImage())).tar()
	zeros := "@sha256:" + strings.Repeat("0", 64)

	f := newFixture(t)
	f.wantRefused(f.importBytes(archive, "x:other"), "several images (v1 at "+one.Digest.String())
	f.wantRefused(f.importBytes(archive, "x:v1"), "several images")
	f.wantRefused(f.importBytes(archive, "x:old"), "this machine needs an image for "+hostPlatform)
	f.wantRefused(f.importBytes(archive, "x:multi"+zeros), "digest mismatch")
	for name, want := range map[string]string{
		"example.test/app:v1": "two", "x:multi": "three",
		"a:multi@" + one.Digest.String(): "one", "b@" + multi.Digest.String(): "three", "c@" + three.Digest.String(): "three",
	} {
		check(f.importBytes(archive, name))
		f.wantTree(name, want)
	}
	f.wantTree("x@"+multi.Digest.String(), "three")

	check(f.importBytes(l.offering(absent, on(hostPlatform, two)).tar(), "flat"))
	f.wantTree("flat@"+describe(l["index.json"]).Digest.String(), "two")
}

func oldDockerSave() (l layout, configName string, link entry) {
	lower, upper := layerOf("a b"), layerOf(".wh.a c")
	config := must(json.Marshal(configOf("", lower, upper, lower)))
	configName = describe(config).Digest.Hex + ".json"
	manifest := must(json.Marshal([]savedImage{{configName, []string{"app:v1"}, []string{"1/layer.tar", "2/layer.tar", "3/layer.tar"}}}))
	return layout{"manifest.json": manifest, configName: config, "1/layer.tar": lower, "2/layer.tar": upper}, configName, parseEntry("3/layer.tar->../1/layer.tar")
}

func TestOldDockerSave(t *testing.T) {
	f := newFixture(t)
	l, config, link := oldDockerSave()
	l[config] = bytes.Replace(l[config], []byte("/bin"), []byte("/bad"), 1)
	f.wantRefused(f.importBytes(l.tar(link), "x"), "digest mismatch")

	l, _, _ = oldDockerSave()
	l["2/layer.tar"] = layerOf("other")
	f.wantRefused(f.importBytes(l.tar(link), "x"), "diff ID digest mismatch")

	l, _, _ = oldDockerSave()
	check(f.importBytes(gzipped(l.tar(link)), "x"))
	f.wantTree("x", "a b c")
	// People pin the made-up manifest's digest, so it must never change.
	if got := f.open("x").Digest; got != "sha256:c562ae895afc50869302b3b5a336aeebb90a1c0967bf99411ed57ce001050e46" {
		t.Errorf("the digest is now %s", got)
	}
}

func TestArchiveFromGoContainerRegistry(t *testing.T) {
	images := map[name.Reference]v1.Image{}
	for _, tag := range []string{"app:v1", "app:v2"} {
		images[must(name.NewTag(tag))] = must(random.Image(64, int64(len(images)+1)))
	}
	var archive bytes.Buffer
	check(tarball.MultiRefWrite(images, &archive))
	f := newFixture(t)
	f.wantRefused(f.importBytes(archive.Bytes(), "app"), "several images")
	check(f.importBytes(archive.Bytes(), "app:v2"))
	if files := must(os.ReadDir(f.open("app:v2").Root)); len(files) != 2 {
		t.Errorf("got %v, want one file from each of two layers", files)
	}
}

func TestLayoutFromUmoci(t *testing.T) {
	umoci, dir := testenv.Program(t, "umoci"), filepath.Join(t.TempDir(), "oci")
	image := "--image=" + dir + ":v1"
	for _, args := range [][]string{
		{"init", "--layout", dir}, {"new", image},
		{"insert", "--rootless", image, layout{"a": nil, "d/old": nil}.directory(t), "/"},
		{"insert", "--rootless", image, "--whiteout", "/a"},
		{"insert", "--rootless", image, "--opaque", layout{"new": []byte("1")}.directory(t), "/d"},
	} {
		if out, err := exec.Command(umoci, args...).CombinedOutput(); err != nil {
			t.Fatalf("umoci %v: %v: %s", args, err, out)
		}
	}
	f := newFixture(t)
	check(f.importPath(dir, "x"))
	f.wantTree("x", "d/ d/new=1")
}

func TestConcurrentImports(t *testing.T) {
	f := newFixture(t)
	dir, names := layoutOf(layerOf("a d/b")).directory(t), []string{"a", "a", "b", "b", "c", "d"}
	var imports sync.WaitGroup
	for _, name := range names {
		imports.Go(func() { check(f.importPath(dir, name)) })
		imports.Go(func() { must(f.Store.Sweep()) })
	}
	imports.Wait()
	for _, name := range names {
		f.wantTree(name, "a d/ d/b")
	}
}

func FuzzArchive(f *testing.F) {
	saved, _, link := oldDockerSave()
	f.Add(layoutOf(layerOf("a")).tar())
	f.Add(saved.tar(link))
	f.Fuzz(func(t *testing.T, data []byte) {
		limit := budget{maxSize: 1 << 20, maxEntries: 100}
		members, _, err := indexTar(bytes.NewReader(data), &limit)
		if err != nil {
			return
		}
		a := &archive{madeUp: map[v1.Hash][]byte{}, paths: map[v1.Hash]string{}}
		a.open = func(name string) (io.ReadCloser, error) { return members.open(bytes.NewReader(data), name) }
		offers, err := a.offers(&limit)
		if err != nil {
			return
		}
		if img, err := choose(a, offers, imagestore.Reference{}); err == nil && (!imagestore.IsDigest(img.digest) || len(img.layers) != len(img.diffIDs)) {
			t.Errorf("chose %+v", img)
		}
	})
}
