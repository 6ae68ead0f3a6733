package imageimport

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// layerOutline is what must be known before a layer is applied. Whiteouts hide only what lower
// layers hold, wherever they stand in the stream, so they go first.
type layerOutline struct {
	whiteouts []string
	defines   map[string]bool // the layer's directories and symbolic links
}

// surveyLayer checks a layer's limits, names and diff ID, and writes nothing.
func surveyLayer(blob io.Reader, diffID v1.Hash, limit *budget) (layerOutline, error) {
	outline := layerOutline{defines: map[string]bool{}}
	stream, _, err := decompress(blob)
	if err != nil {
		return outline, err
	}
	defer stream.Close()
	sum := sha256.New()
	err = limit.scanTar(io.TeeReader(stream, sum), func(header *tar.Header, _ int64) error {
		name, err := cleanName(header.Name)
		if err != nil {
			return err
		}
		switch hidden, isWhiteout := strings.CutPrefix(path.Base(name), whiteoutPrefix); {
		case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
			return errors.New("the whiteout names no file")
		case isWhiteout:
			outline.whiteouts = append(outline.whiteouts, name)
		case header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeSymlink:
			outline.defines[name] = true
		}
		return nil
	})
	if err != nil {
		return outline, err
	}
	return outline, checkDigest("diff ID digest", digestOf(sum), diffID)
}

// cleanName makes a name from a tar header relative to the root.
func cleanName(untrusted string) (string, error) {
	name := path.Clean(strings.TrimLeft(untrusted, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("the path leads outside the image")
	}
	return name, checkPathSize(name)
}

func checkPathSize(name string) error {
	if len(name) > maxPathLength || strings.Count(name, "/") >= maxPathDepth {
		return fmt.Errorf("the path is past the limit of %d bytes or %d levels", maxPathLength, maxPathDepth)
	}
	return nil
}

func applyLayer(blob io.Reader, outline layerOutline, files *tree) error {
	for _, name := range outline.whiteouts {
		if err := outline.applyWhiteout(name, files); err != nil {
			return fmt.Errorf("entry %.200q: %w", name, err)
		}
	}
	stream, _, err := decompress(blob)
	if err != nil {
		return err
	}
	defer stream.Close()
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := applyEntry(header, archive, files); err != nil {
			return fmt.Errorf("entry %.200q: %w", header.Name, err)
		}
	}
}

func (o layerOutline) applyWhiteout(name string, files *tree) error {
	// If this layer replaces a link on the way, what that link led to is not what the whiteout hides.
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if o.defines[dir] && !files.isDirectory(dir) {
			return nil
		}
	}
	dir, base := path.Split(name)
	if base == opaqueWhiteout {
		return files.empty(dir)
	}
	return files.remove(dir + strings.TrimPrefix(base, whiteoutPrefix))
}

func applyEntry(header *tar.Header, content io.Reader, files *tree) error {
	name, err := cleanName(header.Name)
	switch {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case strings.Contains("/"+name, "/"+whiteoutPrefix): // A whiteout, or AUFS bookkeeping beneath one.
		return nil
	case name == "." && header.Typeflag == tar.TypeDir:
		return nil
	case name == ".":
		return errors.New("the root must be a directory")
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return files.putDirectory(name, attributesOf(header))
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		return files.putFile(name, attributesOf(header), content)
	case tar.TypeSymlink:
		return files.putSymlink(name, header.Linkname)
	case tar.TypeLink:
		target, err := cleanName(header.Linkname)
		if err != nil {
			return fmt.Errorf("hard link to %.200q: %w", header.Linkname, err)
		}
		return files.putHardLink(name, target)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return files.omit(name)
	}
	return fmt.Errorf("unknown tar entry type %q", header.Typeflag)
}
