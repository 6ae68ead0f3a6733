// Package imageimport verifies images from a registry or an archive, and unpacks them into the store.
//
//	entry, err := imageimport.Importer{Store: store}.Pull(ctx, ref)
//
// All of an image is untrusted. Errors may quote it, so escape them before printing.
package imageimport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gojail/gojail/internal/image/imagestore"
)

// Importer adds images to a store. Only Store is required.
type Importer struct {
	Store      imagestore.Store
	MaxSize    int64 // bytes of file content in all layers together; DefaultMaxSize if zero
	MaxEntries int64 // files, directories, links and whiteouts likewise; DefaultMaxEntries if zero
	PlainHTTP  bool  // lets Pull go without TLS to a host other than loopback
	Progress   func(Progress)
}

// Progress says how far one step of one layer has come.
type Progress struct {
	Layer, Layers int
	Step          string
	Done, Total   int64 // bytes of the layer's blob
}

func (im Importer) newBudget() *budget {
	return &budget{maxSize: cmp.Or(im.MaxSize, DefaultMaxSize), maxEntries: cmp.Or(im.MaxEntries, DefaultMaxEntries)}
}

func (img *image) entry(ref imagestore.Reference) imagestore.Entry {
	return imagestore.Entry{Repository: ref.Repository, Tag: ref.Tag, Digest: img.digest, Indexes: img.indexes,
		Added: time.Now()}
}

func (im Importer) unpack(w *imagestore.Workspace, src source, img *image, ref imagestore.Reference) (imagestore.Entry, error) {
	spent := im.newBudget()
	for _, blob := range img.layers {
		if err := spent.checkBlob(blob.Size); err != nil {
			return imagestore.Entry{}, err
		}
	}
	files, err := openTree(w.Tree, spent)
	if err != nil {
		return imagestore.Entry{}, err
	}
	defer files.close()
	for i, blob := range img.layers {
		if err := im.unpackLayer(w.Dir, src, img, i, files); err != nil {
			return imagestore.Entry{}, fmt.Errorf("layer %d (%s): %w", i+1, blob.Digest, err)
		}
	}
	if err := files.finish(); err != nil {
		return imagestore.Entry{}, err
	}
	entry := img.entry(ref)
	entry.Size = spent.size
	return entry, im.Store.Add(w, entry, img.env)
}

// unpackLayer works from a private copy, so that nothing is unpacked before it is verified
// and nothing can change afterwards.
func (im Importer) unpackLayer(scratch string, src source, img *image, i int, files *tree) error {
	blob := img.layers[i]
	step := func(name string) io.Writer {
		return &meter{report: im.Progress, at: Progress{Layer: i + 1, Layers: len(img.layers), Step: name, Total: blob.Size}}
	}
	private, err := os.CreateTemp(scratch, "layer")
	if err != nil {
		return err
	}
	defer os.Remove(private.Name())
	defer private.Close()
	if err := copyVerified(io.MultiWriter(private, step("fetching")), src.blob, blob); err != nil {
		return err
	}
	reread := func(name string) io.Reader {
		return io.TeeReader(io.NewSectionReader(private, 0, blob.Size), step(name))
	}
	outline, err := surveyLayer(reread("verifying"), img.diffIDs[i], files.budget)
	if err != nil {
		return err
	}
	return applyLayer(reread("unpacking"), outline, files)
}

type meter struct {
	report func(Progress)
	at     Progress
}

func (m *meter) Write(p []byte) (int, error) {
	m.at.Done += int64(len(p))
	if m.report != nil {
		m.report(m.at)
	}
	return len(p), nil
}

// A source holds the parts of images. What it returns is not yet verified.
type source interface {
	manifest(v1.Hash) (io.ReadCloser, error) // or an index
	blob(v1.Hash) (io.ReadCloser, error)
}

func (im Importer) inWorkspace(work func(*imagestore.Workspace) (imagestore.Entry, error)) (imagestore.Entry, error) {
	w, err := im.Store.NewWorkspace()
	if err != nil {
		return imagestore.Entry{}, err
	}
	entry, err := work(w)
	return entry, errors.Join(err, w.Close())
}
