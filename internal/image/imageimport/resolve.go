package imageimport

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const hostPlatform = "linux/" + runtime.GOARCH

// image is a verified manifest and config for this machine.
type image struct {
	digest  string
	indexes []string // that resolve to it
	layers  []v1.Descriptor
	diffIDs []v1.Hash
	env     []string
}

// manifestOrIndex tells the two apart by their fields, which the digest covers. A media type from outside may lie.
type manifestOrIndex struct {
	Manifests []indexEntry
	Config    *v1.Descriptor
	Layers    []v1.Descriptor
}

type imageConfig struct {
	OS, Architecture string
	Config           struct{ Env []string }
	RootFS           struct {
		DiffIDs []v1.Hash `json:"diff_ids"`
	}
}

// unfitError lists what was on offer, when none of it runs on this machine.
type unfitError []string

func (e unfitError) Error() string {
	if len(e) == 0 {
		return "it holds no image"
	}
	return fmt.Sprintf("it is for %s, and this machine needs an image for %s",
		listSome(slices.Compact(slices.Sorted(slices.Values(e)))), hostPlatform)
}

func listSome(items []string) string {
	const shown = 12
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

// resolver follows indexes down to an image.
type resolver struct {
	src     source
	visited int
}

func (r *resolver) resolveEntry(entry indexEntry) (*image, error) {
	if entry.isUnknown() {
		return nil, unfitError{fmt.Sprintf("content of type %.100q", entry.MediaType)}
	}
	return r.resolve(entry.Descriptor)
}

func (r *resolver) resolve(desc v1.Descriptor) (*image, error) {
	if p := desc.Platform; p != nil && !runsHere(p.OS, p.Architecture) {
		return nil, unfitError{p.String()}
	}
	r.visited++
	if r.visited > maxManifests {
		return nil, fmt.Errorf("it has more than the limit of %d manifests", maxManifests)
	}
	var doc manifestOrIndex
	if err := decodeVerified(r.src.manifest, desc, &doc); err != nil {
		return nil, fmt.Errorf("manifest %s: %w", desc.Digest, err)
	}
	switch {
	case doc.Config != nil && doc.Manifests == nil:
		return r.readImage(desc, doc)
	case doc.Config == nil && doc.Manifests != nil:
		return r.firstFit(desc, doc.Manifests)
	}
	return nil, fmt.Errorf("%s is neither an index nor an OCI or Docker schema 2 manifest: rebuild the image with a current tool", desc.Digest)
}

// firstFit takes the first image that is there and runs here, as the OCI specification says to.
func (r *resolver) firstFit(index v1.Descriptor, entries []indexEntry) (*image, error) {
	slices.SortStableFunc(entries, func(a, b indexEntry) int { return cmp.Compare(a.cpuLevel(), b.cpuLevel()) })
	var offered unfitError
	var missing error
	for _, entry := range entries {
		img, err := r.resolveEntry(entry)
		if unfit, ok := errors.AsType[unfitError](err); ok {
			offered = append(offered, unfit...)
			continue
		} else if isMissing(err) {
			missing = cmp.Or(missing, err)
			continue
		} else if err != nil {
			return nil, err
		}
		img.indexes = append(img.indexes, index.Digest.String())
		return img, nil
	}
	return nil, cmp.Or(missing, error(offered))
}

func runsHere(os, architecture string) bool {
	switch architecture {
	case "x86_64":
		architecture = "amd64"
	case "aarch64":
		architecture = "arm64"
	}
	return cmp.Or(os, "linux")+"/"+cmp.Or(architecture, runtime.GOARCH) == hostPlatform
}

func (r *resolver) readImage(desc v1.Descriptor, manifest manifestOrIndex) (*image, error) {
	if kind := manifest.Config.MediaType; kind != types.OCIConfigJSON && kind != types.DockerConfigJSON {
		return nil, unfitError{fmt.Sprintf("artifacts of type %.100q", kind)}
	}
	var config imageConfig
	if err := decodeVerified(r.src.blob, *manifest.Config, &config); err != nil {
		return nil, fmt.Errorf("config %s: %w", manifest.Config.Digest, err)
	}
	switch layers, diffIDs := len(manifest.Layers), len(config.RootFS.DiffIDs); {
	case !runsHere(config.OS, config.Architecture):
		return nil, unfitError{config.OS + "/" + config.Architecture}
	case layers > maxLayers:
		return nil, fmt.Errorf("it has %d layers, and the limit is %d: squash it", layers, maxLayers)
	case layers != diffIDs:
		return nil, fmt.Errorf("its manifest lists %d layers but its config lists %d: %s", layers, diffIDs, corrupt)
	}
	img := &image{digest: desc.Digest.String(), layers: manifest.Layers, diffIDs: config.RootFS.DiffIDs}
	for _, variable := range config.Config.Env {
		if strings.ContainsRune(variable, 0) {
			return nil, fmt.Errorf("its variable %.100q holds a NUL, which no program can be given", variable)
		}
		if strings.IndexByte(variable, '=') > 0 { // A bare name sets nothing.
			img.env = append(img.env, variable)
		}
	}
	return img, nil
}
