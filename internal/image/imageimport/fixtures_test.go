package imageimport

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/gojail/gojail/internal/image/imagestore"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

type entry struct {
	tar.Header
	content string
}

// parseEntry reads "dir/", "file=content", "link->target" and "hard=>target". Anything else is an empty file.
func parseEntry(text string) entry {
	if name, target, ok := strings.Cut(text, "->"); ok {
		return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
	}
	if name, target, ok := strings.Cut(text, "=>"); ok {
		return entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
	}
	if strings.HasSuffix(text, "/") {
		return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: text, Mode: 0o755}}
	}
	name, content, _ := strings.Cut(text, "=")
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, content}
}

func tarOf(entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		e.Size = int64(len(e.content))
		check(w.WriteHeader(&e.Header))
		must(w.Write([]byte(e.content)))
	}
	check(w.Close())
	return out.Bytes()
}

func layerOf(text string) []byte {
	var entries []entry
	for field := range strings.FieldsSeq(text) {
		entries = append(entries, parseEntry(field))
	}
	return tarOf(entries...)
}

func plain(data []byte) []byte { return data }

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(data))
	check(w.Close())
	return out.Bytes()
}

func zstandard(data []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(data, nil) }

// layout is an OCI layout or a docker save archive, as its files.
type layout map[string][]byte

func blobPath(desc v1.Descriptor) string { return "blobs/sha256/" + desc.Digest.Hex }

func (l layout) blob(kind types.MediaType, content []byte) v1.Descriptor {
	desc := describe(content)
	desc.MediaType = kind
	l[blobPath(desc)] = content
	return desc
}

func configOf(architecture string, layers ...[]byte) v1.ConfigFile {
	config := v1.ConfigFile{OS: "linux", Architecture: architecture, Config: v1.Config{Env: []string{"PATH=/bin", "BARE", "TEXT=a\nb"}}}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, describe(layer).Digest)
	}
	return config
}

func (l layout) imageWith(config v1.ConfigFile, compress func([]byte) []byte, layers ...[]byte) v1.Descriptor {
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: l.blob(types.OCIConfigJSON, must(json.Marshal(config)))}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, l.blob(types.OCILayer, compress(layer)))
	}
	return l.blob(manifest.MediaType, must(json.Marshal(manifest)))
}

func (l layout) image(layers ...[]byte) v1.Descriptor {
	return l.imageWith(configOf(runtime.GOARCH, layers...), gzipped, layers...)
}

func (l layout) foreignImage() v1.Descriptor {
	return l.imageWith(configOf("s390x", layerOf("foreign")), gzipped, layerOf("foreign"))
}

func (l layout) parts(image v1.Descriptor) *v1.Manifest {
	return must(v1.ParseManifest(bytes.NewReader(l[blobPath(image)])))
}

func indexOf(manifests ...v1.Descriptor) []byte {
	return must(json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests}))
}

func (l layout) index(manifests ...v1.Descriptor) v1.Descriptor {
	return l.blob(types.OCIImageIndex, indexOf(manifests...))
}

func (l layout) offering(manifests ...v1.Descriptor) layout {
	l["index.json"] = indexOf(manifests...)
	return l
}

func on(platform string, desc v1.Descriptor) v1.Descriptor {
	desc.Platform = must(v1.ParsePlatform(platform))
	return desc
}

func named(name string, desc v1.Descriptor) v1.Descriptor {
	desc.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
	return desc
}

func layoutOf(layers ...[]byte) layout {
	l := layout{}
	return l.offering(l.image(layers...))
}

func (l layout) directory(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range l {
		check(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

func (l layout) tar(extra ...entry) []byte {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		extra = append(extra, entry{tar.Header{Name: "./" + name, Mode: 0o644}, string(l[name])})
	}
	return tarOf(extra...)
}

type fixture struct {
	Importer
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Importer{Store: imagestore.Store{Dir: filepath.Join(t.TempDir(), "images")}}, t}
	t.Cleanup(func() { // TempDir cannot delete read-only directories.
		must(f.Store.Remove(func(all []imagestore.Entry) ([]imagestore.Entry, error) { return all, nil }))
		must(f.Store.Sweep())
	})
	return f
}

func (f *fixture) importPath(path, name string) error {
	input := must(os.Open(path))
	defer input.Close()
	_, err := f.Import(input, must(imagestore.ParseReference(name)))
	return err
}

func (f *fixture) importBytes(archive []byte, name string) error {
	path := filepath.Join(f.t.TempDir(), "archive")
	check(os.WriteFile(path, archive, 0o600))
	return f.importPath(path, name)
}

func (f *fixture) open(name string) *imagestore.Image {
	f.t.Helper()
	image, err := imagestore.Open(f.Store.Dir, name)
	if err != nil {
		f.t.Fatal(err)
	}
	check(image.Close())
	return image
}

// treeText writes a tree in the notation of parseEntry.
func treeText(root string) string {
	var found []string
	check(filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		name := must(filepath.Rel(root, path))
		switch {
		case err != nil || name == ".":
		case d.IsDir():
			found = append(found, name+"/")
		case d.Type() == fs.ModeSymlink:
			found = append(found, name+"->"+must(os.Readlink(path)))
		case d.Type().IsRegular():
			found = append(found, strings.TrimSuffix(name+"="+string(must(os.ReadFile(path))), "="))
		default:
			found = append(found, fmt.Sprint(name, "?", d.Type()))
		}
		return err
	}))
	return strings.Join(found, " ")
}

func (f *fixture) wantTree(name, want string) {
	f.t.Helper()
	if got := treeText(f.open(name).Root); got != want {
		f.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (f *fixture) wantRefused(err error, text string) {
	f.t.Helper()
	wantError(f.t, err, text)
	if got, want := treeText(f.Store.Dir), "catalog=gojail image store, format 1\n images/ tmp/"; got != want {
		f.t.Errorf("the refusal left the store as %.300q", got)
	}
}
