package imageimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/gojail/gojail/internal/image/imagestore"
)

// Pull stores the image that ref's registry has for this machine, with Docker's credentials.
// It fetches no layers for an image that is already stored.
func (im Importer) Pull(ctx context.Context, ref imagestore.Reference) (imagestore.Entry, error) {
	entry, err := im.inWorkspace(func(w *imagestore.Workspace) (none imagestore.Entry, _ error) {
		src, err := newRegistry(ctx, ref.Repository, im.PlainHTTP)
		if err != nil {
			return none, err
		}
		top, err := src.describe(ref)
		if err != nil {
			return none, err
		}
		img, err := (&resolver{src: src}).resolve(top)
		if err != nil {
			return none, err
		}
		if stored, err := im.Store.Name(img.entry(ref)); stored || err != nil {
			return img.entry(ref), err
		}
		return im.unpack(w, src, img, ref)
	})
	return entry, withRemedy(err)
}

func withRemedy(err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("the registry refused access, so check the name, or sign in with `docker login`: %w", err)
		case http.StatusNotFound:
			return fmt.Errorf("the registry does not have it, so check the name, tag and digest: %w", err)
		}
	}
	return err
}

// registry is one repository as a source.
type registry struct {
	ctx        context.Context
	puller     *remote.Puller
	repository name.Repository
	fetched    map[v1.Hash][]byte // registries count requests for manifests against a quota
}

func newRegistry(ctx context.Context, repository string, plainHTTP bool) (*registry, error) {
	// Insecure lets the library fall back to HTTP. Whether it may is for the transport to say.
	parsed, err := name.NewRepository(repository)
	if err == nil && (plainHTTP || isLoopback(parsed.RegistryStr())) {
		parsed, err = name.NewRepository(repository, name.Insecure)
	}
	if err != nil {
		return nil, err
	}
	puller, err := remote.NewPuller(remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(newTransport(plainHTTP, stallTimeout)), remote.WithUserAgent("gojail"))
	return &registry{ctx: ctx, puller: puller, repository: parsed, fetched: map[v1.Hash][]byte{}}, err
}

// describe returns what ref's manifest or index must match: ref's digest, or else the one that the registry states.
func (r *registry) describe(ref imagestore.Reference) (v1.Descriptor, error) {
	var target name.Reference = r.repository.Tag(ref.Tag)
	if ref.Digest != "" {
		target = r.repository.Digest(ref.Digest)
	} else if stated, err := r.puller.Head(r.ctx, target); err == nil { // Otherwise Get says why, or does without.
		target = r.repository.Digest(stated.Digest.String())
	} else if _, unreachable := errors.AsType[net.Error](err); unreachable {
		return v1.Descriptor{}, err
	}
	got, err := r.puller.Get(r.ctx, target)
	if err != nil {
		return v1.Descriptor{}, err
	}
	r.fetched[got.Digest] = got.Manifest
	return got.Descriptor, nil
}

func (r *registry) manifest(digest v1.Hash) (io.ReadCloser, error) {
	text, ok := r.fetched[digest]
	if !ok {
		got, err := r.puller.Get(r.ctx, r.repository.Digest(digest.String()))
		if err != nil {
			return nil, explainNotFound(err)
		}
		text = got.Manifest
	}
	return io.NopCloser(bytes.NewReader(text)), nil
}

// blob asks only the registry: the URLs that a manifest may give for a layer are never followed.
func (r *registry) blob(digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(r.ctx, r.repository.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	return content, explainNotFound(err)
}

// explainNotFound is for a part that the registry itself has listed, so that the name is not at fault.
func explainNotFound(err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		return errNotPushed
	}
	return err
}
