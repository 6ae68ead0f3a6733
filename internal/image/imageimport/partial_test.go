package imageimport

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const futureType = "application/vnd.example.future.v9+json"

func typed(kind types.MediaType, desc v1.Descriptor) v1.Descriptor {
	desc.MediaType = kind
	return desc
}

func TestUnknownMediaTypesAreSkipped(t *testing.T) {
	l := layout{}
	image := l.image(layerOf("a"))
	for name, unknown := range map[string]v1.Descriptor{
		"not JSON":       l.blob("application/xml", []byte("<component/>")),
		"absent":         typed(futureType, describe([]byte("absent"))),
		"huge":           {MediaType: futureType, Size: 1 << 40, Digest: image.Digest},
		"future digest":  {MediaType: futureType, Digest: v1.Hash{Algorithm: "multihash+base58", Hex: "QmRZxt2b"}},
		"like an image":  on(hostPlatform, typed(futureType, l.image(layerOf("wrong")))),
		"schema 1":       l.blob(types.DockerManifestSchema1, []byte(`{"fsLayers":[]}`)),
		"with the name":  named("latest", l.blob(futureType, []byte("{}"))),
		"a build's blob": l.parts(image).Layers[0],
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.wantRefused(f.importBytes(l.offering(unknown).tar(), "x"), string(unknown.MediaType))
			f.wantRefused(f.importBytes(l.offering(l.index(unknown)).tar(), "x"), string(unknown.MediaType))
			check(f.importPath(l.offering(unknown, image).directory(t), "flat"))
			f.wantTree("flat@"+describe(l["index.json"]).Digest.String(), "a")
			check(f.importBytes(l.offering(l.index(unknown, l.index(unknown, image))).tar(), "nested"))
			f.wantTree("nested", "a")
		})
	}
}

func (l layout) without(parts ...v1.Descriptor) layout {
	l = maps.Clone(l)
	for _, part := range parts {
		delete(l, blobPath(part))
	}
	return l
}

func TestAPartialSaveSaysWhatToDo(t *testing.T) {
	l, f := layout{}, newFixture(t)
	image := l.image(layerOf("a"))
	config, layer := l.parts(image).Config, l.parts(image).Layers[0]
	index := l.index(on("linux/s390x", l.foreignImage()), on(hostPlatform, image))
	// containerd leaves out a manifest that it lacks, and all of a manifest's blobs if it lacks one.
	for _, absent := range [][]v1.Descriptor{{image, config, layer}, {config, layer}, {layer}, {index}} {
		partial := l.offering(index).without(absent...)
		for _, err := range []error{f.importBytes(partial.tar(), "x"), f.importPath(partial.directory(t), "x")} {
			f.wantRefused(err, "docker pull --platform "+hostPlatform)
			wantError(t, err, absent[0].Digest.Hex)
		}
	}
	saved, _, link := oldDockerSave()
	delete(saved, "2/layer.tar")
	f.wantRefused(f.importBytes(saved.tar(link), "x"), "the archive is incomplete")
}

func TestAnAbsentImageDoesNotHideOneThatIsThere(t *testing.T) {
	l, f := layout{}, newFixture(t)
	image, absent := l.image(layerOf("a")), typed(types.OCIManifestSchema1, describe([]byte("absent")))

	// With another name it is another image, which may be the one that was meant.
	both := l.offering(named("one", absent), named("two", image)).tar()
	f.wantRefused(f.importBytes(both, "x"), "several images")
	f.wantRefused(f.importBytes(both, "x:one"), "the archive is incomplete")
	pinned := l.offering(l.index(absent), l.image()).tar()
	f.wantRefused(f.importBytes(pinned, "x@"+absent.Digest.String()), "the archive is incomplete")

	for name, offers := range map[string][]v1.Descriptor{
		"nested":                     {l.index(absent, on(hostPlatform, absent), on(hostPlatform, image))},
		"flat":                       {absent, image},
		"variant":                    {on(hostPlatform+"/v3", absent), on(hostPlatform, image)},
		"x:two":                      {named("one", absent), named("two", image)},
		"y@" + image.Digest.String(): {named("one", l.index(absent)), named("two", l.index(image))},
	} {
		check(f.importBytes(l.offering(offers...).tar(), name))
		f.wantTree(name, "a")
	}
}

func TestACutArchiveSaysSo(t *testing.T) {
	saved, _, link := oldDockerSave()
	l := layoutOf(layerOf("a"))
	indexFirst := l.without()
	delete(indexFirst, "index.json")
	f := newFixture(t)
	index := parseEntry("index.json=" + string(l["index.json"]))
	for _, whole := range [][]byte{l.tar(), saved.tar(link), indexFirst.tar(index)} {
		const trailerAndPadding = 3 * 512
		for end := 256; end <= len(whole)-trailerAndPadding; end += 256 { // inside members, and between them
			f.wantRefused(f.importBytes(whole[:end], "x"), "cut short")
		}
		for _, packed := range [][]byte{gzipped(whole), zstandard(whole)} {
			for _, end := range []int{6, len(packed) / 2, len(packed) - 1} {
				f.wantRefused(f.importBytes(packed[:end], "x"), "cut short")
			}
		}
	}
}

func TestPullSkipsWhatItCannotUse(t *testing.T) {
	r, l, f := startRegistry(t, false), layout{}, newFixture(t)
	image, other := l.image(layerOf("a")), l.image(layerOf("other"))
	r.push(l, l.index(other, image), "app:parts")
	put := func(manifests ...v1.Descriptor) string { return r.putIndex("app", indexOf(manifests...)) }
	forget := func(kind string, part v1.Descriptor) {
		repository := filepath.Join(r.data, "docker/registry/v2/repositories/app")
		check(os.RemoveAll(filepath.Join(repository, kind, "sha256", part.Digest.Hex)))
	}
	onlyUnknown, unknownFirst := put(typed(futureType, other)), put(typed(futureType, other), image)
	onlyAbsent, absentFirst := put(other), put(other, image)

	f.wantRefused(f.pull(onlyUnknown), futureType)
	fresh := newFixture(t)
	check(fresh.pull(unknownFirst))
	fresh.wantTree(unknownFirst, "a")
	forget("_layers", l.parts(other).Layers[0])
	f.wantRefused(f.pull(onlyAbsent), "the registry's copy is incomplete")
	forget("_manifests/revisions", other)
	f.wantRefused(f.pull(onlyAbsent), "the registry's copy is incomplete")
	check(f.pull(absentFirst))
	f.wantTree(absentFirst, "a")
}

// putIndex uploads an index as it is, which a client library would not.
func (r testRegistry) putIndex(repository string, index []byte) string {
	digest := describe(index).Digest.String()
	url := "http://" + r.address + "/v2/" + repository + "/manifests/" + digest
	request := must(http.NewRequestWithContext(r.t.Context(), http.MethodPut, url, bytes.NewReader(index)))
	request.Header.Set("Content-Type", string(types.OCIImageIndex))
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		r.t.Fatalf("%s: %s", response.Status, must(io.ReadAll(response.Body)))
	}
	return r.address + "/" + repository + "@" + digest
}
