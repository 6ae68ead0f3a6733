package imageimport

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/image/imagestore"
)

// Import stores, as ref, an image from an OCI layout or a `docker save` archive.
// input is a directory, a tar file (plain, gzip or zstd) or a pipe.
func (im Importer) Import(input *os.File, ref imagestore.Reference) (imagestore.Entry, error) {
	return im.inWorkspace(func(w *imagestore.Workspace) (none imagestore.Entry, _ error) {
		a, err := openArchive(input, w.Dir, im.newBudget())
		if err != nil {
			return none, err
		}
		defer func() { _ = a.close() }()
		entry, err := im.importFrom(w, a, ref)
		if a.lacksEnd && (isMissing(err) || errors.Is(err, errNoIndex)) {
			return none, errCutShort
		}
		return entry, err
	})
}

func (im Importer) importFrom(w *imagestore.Workspace, a *archive, ref imagestore.Reference) (imagestore.Entry, error) {
	offers, err := a.offers(im.newBudget())
	if err != nil {
		return imagestore.Entry{}, err
	}
	img, err := choose(a, offers, ref)
	if err != nil {
		return imagestore.Entry{}, err
	}
	return im.unpack(w, a, img, ref)
}

// offer is an image, or an index, at the top of an archive.
type offer struct {
	indexEntry
	names   []string // whole references, or bare tags
	indexes []string // the digest of index.json, if that stands for one image
}

func (o offer) label(digest string) string {
	if len(o.names) == 0 {
		return digest
	}
	return fmt.Sprintf("%.300s at %s", o.names[0], digest)
}

func (a *archive) offers(limit *budget) ([]offer, error) {
	var index manifestOrIndex
	digest, err := a.decodeFile("index.json", &index)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(index.Manifests) == 0 {
		var saved []savedImage
		switch _, savedErr := a.decodeFile("manifest.json", &saved); {
		case savedErr == nil:
			return a.dockerSaveOffers(saved, limit)
		case !errors.Is(savedErr, fs.ErrNotExist):
			return nil, savedErr
		case err != nil:
			return nil, errNoIndex
		}
	}
	var offers []offer
	fitting := 0
	for _, desc := range index.Manifests {
		o := offer{indexEntry: desc}
		for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
			if name := desc.Annotations[key]; name != "" {
				o.names = append(o.names, name)
			}
		}
		if p := desc.Platform; !desc.isUnknown() && (p == nil || runsHere(p.OS, p.Architecture)) {
			fitting++
		}
		offers = append(offers, o)
	}
	if fitting == 1 {
		for i := range offers {
			offers[i].indexes = []string{digest.String()}
		}
	}
	return offers, nil
}

// choose picks by digest if ref has one, and else by name; then by platform.
func choose(src source, offers []offer, ref imagestore.Reference) (*image, error) {
	offers = narrow(offers, ref)
	var (
		digests = map[string]bool{}
		labels  []string
		offered unfitError
		missing error
		level   string
		chosen  *image
	)
	slices.SortStableFunc(offers, func(a, b offer) int { return strings.Compare(a.cpuLevel(), b.cpuLevel()) })
	r := resolver{src: src}
	for _, o := range offers {
		if ref.Digest == "" && chosen != nil && o.cpuLevel() != level {
			break
		}
		img, err := r.resolveEntry(o.indexEntry)
		if unfit, ok := errors.AsType[unfitError](err); ok {
			offered = append(offered, unfit...)
			continue
		} else if isMissing(err) {
			missing = cmp.Or(missing, err)
			if len(o.names) > 0 { // It may be the one that was meant, so another must not silently take its place.
				digests[o.Digest.String()] = true
				labels = append(labels, o.label(o.Digest.String())+" but incomplete")
			}
			continue
		} else if err != nil {
			return nil, err
		}
		img.indexes = append(img.indexes, o.indexes...)
		if ref.Digest != "" && img.entry(ref).Matches(ref) {
			return img, nil
		}
		chosen, level, digests[img.digest] = img, o.cpuLevel(), true
		labels = append(labels, o.label(img.digest))
	}
	switch {
	case missing != nil && (chosen == nil || ref.Digest != ""):
		return nil, missing
	case chosen == nil:
		return nil, offered
	case ref.Digest != "":
		return nil, fmt.Errorf("digest mismatch: it holds %s, not %s", listSome(labels), ref.Digest)
	case len(digests) > 1:
		return nil, fmt.Errorf("it holds several images (%s): choose one by giving NAME its name or tag, or as NAME@DIGEST",
			listSome(labels))
	}
	return chosen, nil
}

// narrow keeps the offers that fit ref most closely, or all of them if none does.
func narrow(offers []offer, ref imagestore.Reference) []offer {
	named := func(fits func(name string) bool) func(offer) bool {
		return func(o offer) bool { return ref.Digest == "" && slices.ContainsFunc(o.names, fits) }
	}
	for _, fits := range []func(offer) bool{
		func(o offer) bool { return o.Digest.String() == ref.Digest },
		named(func(name string) bool {
			parsed, err := imagestore.ParseReference(name)
			return err == nil && parsed == ref
		}),
		named(func(name string) bool { return name == ref.Tag || strings.HasSuffix(name, ":"+ref.Tag) }),
	} {
		if kept := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return !fits(o) }); len(kept) > 0 {
			return kept
		}
	}
	return offers
}
