package imageimport

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// savedImage is an element of the manifest.json that `docker save` writes.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// savedFiles describes the files that manifest.json names, reading each once.
type savedFiles struct {
	*archive
	limit *budget
	known map[string]v1.Descriptor
}

// dockerSaveOffers reads the format of Docker 24 and before. That drops the registry's manifests, so
// it makes up one for each image, from the content alone: the same archive gives the same digest.
func (a *archive) dockerSaveOffers(images []savedImage, limit *budget) ([]offer, error) {
	files := savedFiles{archive: a, limit: limit, known: map[string]v1.Descriptor{}}
	var offers []offer
	for _, saved := range images {
		manifest, err := files.manifestOf(saved)
		if err != nil {
			return nil, err
		}
		desc := describe(manifest)
		a.madeUp[desc.Digest] = manifest
		offers = append(offers, offer{indexEntry: indexEntry{desc}, names: saved.RepoTags})
	}
	return offers, nil
}

func (f savedFiles) manifestOf(saved savedImage) ([]byte, error) {
	config, err := f.describe(saved.Config, types.OCIConfigJSON)
	if err != nil {
		return nil, err
	}
	// The config's file name is its digest, and the config has the digests of the layers.
	hex := strings.TrimPrefix(strings.TrimSuffix(path.Base(saved.Config), ".json"), "sha256:")
	if named, err := v1.NewHash("sha256:" + hex); err == nil {
		if err := checkDigest("digest", config.Digest, named); err != nil {
			return nil, fmt.Errorf("config %s: %w", saved.Config, err)
		}
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config}
	for _, name := range saved.Layers {
		layer, err := f.describe(name, types.OCIUncompressedLayer)
		if err != nil {
			return nil, err
		}
		if err := f.limit.spend(0, 1); err != nil {
			return nil, err
		}
		manifest.Layers = append(manifest.Layers, layer)
	}
	return json.Marshal(manifest)
}

func (f savedFiles) describe(untrustedName string, kind types.MediaType) (v1.Descriptor, error) {
	if !filepath.IsLocal(untrustedName) {
		return v1.Descriptor{}, fmt.Errorf("manifest.json names %.200q, which is not in the archive", untrustedName)
	}
	name := path.Clean(untrustedName)
	desc, known := f.known[name]
	if !known {
		file, err := f.openListed(name)
		if err != nil {
			return desc, fmt.Errorf("%.200s: %w", name, err)
		}
		defer file.Close()
		if desc.Digest, desc.Size, err = v1.SHA256(io.LimitReader(file, f.limit.maxSize-f.limit.size+1)); err != nil {
			return desc, err
		}
		if err := f.limit.spend(desc.Size, 0); err != nil {
			return desc, err
		}
		f.known[name], f.paths[desc.Digest] = desc, name
	}
	desc.MediaType = kind
	return desc, nil
}
