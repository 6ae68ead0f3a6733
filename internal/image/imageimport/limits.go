package imageimport

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"

	"github.com/gojail/gojail/internal/text/units"
)

// The limits that an Importer can change.
const (
	DefaultMaxSize    = 8 << 30
	DefaultMaxEntries = 1_000_000
)

const (
	maxDocumentSize = 8 << 20 // an index, a manifest or a config
	maxManifests    = 1024    // read in search of one image
	maxLayers       = 256
	maxPathLength   = 4096
	maxPathDepth    = 128
	maxLookups      = 2 * maxPathDepth // to resolve one path through links
	maxZstdWindow   = 128 << 20

	// What a tar stream may hold besides file content: headers and padding.
	tarOverhead         = 16 << 20
	tarOverheadPerEntry = 8 << 10
)

// nameCost counts a long name as several entries, since names are kept in memory.
func nameCost(name string) int64 { return 1 + int64(len(name)/256) }

// budget counts what an image unpacks to.
type budget struct {
	size, maxSize       int64
	entries, maxEntries int64
}

func (b *budget) spend(size, entries int64) error {
	if size > b.maxSize-b.size {
		return b.tooBig()
	}
	if entries > b.maxEntries-b.entries {
		return fmt.Errorf("the image has more than the limit of %d entries: raise it with --max-entries", b.maxEntries)
	}
	b.size += size
	b.entries += entries
	return nil
}

// checkBlob refuses, before it is fetched, a layer that could not fit even if it is not compressed.
func (b *budget) checkBlob(size int64) error {
	if size-size/2-tarOverhead > b.maxSize {
		return b.tooBig()
	}
	return nil
}

func (b *budget) tooBig() error {
	return fmt.Errorf("the image is larger than the limit of %s: raise it with --max-size", units.FormatSize(b.maxSize))
}

// scanTar reads a tar stream to its end, and charges each entry by its header, before its content
// is read. A sparse file costs its full size. visit is told where in the stream the content starts.
func (b *budget) scanTar(stream io.Reader, visit func(header *tar.Header, offset int64) error) error {
	metered := &allowanceReader{stream: stream, allowed: tarOverhead}
	archive := tar.NewReader(metered)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, metered) // The padding is part of the digest.
			return err
		} else if err != nil {
			return fmt.Errorf("not a whole tar archive (plain, gzip or zstd): %w", err)
		}
		size := max(header.Size, 0)
		if err := b.spend(size, nameCost(header.Name+header.Linkname)); err != nil {
			return err
		}
		metered.allowed += size + tarOverheadPerEntry
		if err := visit(header, metered.read); err != nil {
			return fmt.Errorf("entry %.200q: %w", header.Name, err)
		}
	}
}

type allowanceReader struct {
	stream        io.Reader
	read, allowed int64
}

func (r *allowanceReader) Read(p []byte) (int, error) {
	if r.read > r.allowed {
		return 0, fmt.Errorf("it holds more than the limit of %s of padding and extended headers",
			units.FormatSize(tarOverhead))
	}
	n, err := r.stream.Read(p)
	r.read += int64(n)
	return n, err
}
