package imageimport

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxMemberLinks = 8
	tarBlock       = 512
)

// archive is a directory, or a tar file of one, as a source.
type archive struct {
	open  func(name string) (io.ReadCloser, error)
	close func() error

	// A tar file that was cut between two members reads as a whole one, but for the zeros that should end it.
	lacksEnd bool

	// An archive in Docker's old format has no manifests, and files not named by digest.
	madeUp map[v1.Hash][]byte
	paths  map[v1.Hash]string
}

// openArchive copies a compressed archive, or one from a pipe, to scratch. The caller closes input.
func openArchive(input *os.File, scratch string, limit *budget) (*archive, error) {
	a := &archive{close: func() error { return nil }, madeUp: map[v1.Hash][]byte{}, paths: map[v1.Hash]string{}}
	info, err := input.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		a.open = func(name string) (io.ReadCloser, error) { return openRegular(filepath.Join(input.Name(), name)) }
		return a, nil
	}
	decompressed, compressed, err := decompress(input)
	if err != nil {
		return nil, explainEOF(err)
	}
	defer decompressed.Close()
	stream, seekable := io.Reader(decompressed), input
	if compressed || !info.Mode().IsRegular() {
		if seekable, err = os.CreateTemp(scratch, "archive"); err != nil {
			return nil, err
		}
		stream, a.close = io.TeeReader(stream, seekable), seekable.Close
	}
	length := &meter{}
	members, end, err := indexTar(io.TeeReader(stream, length), limit)
	if err != nil {
		_ = a.close()
		return nil, explainEOF(err)
	}
	a.lacksEnd = end > 0 && length.at.Done < end+tarBlock
	a.open = func(name string) (io.ReadCloser, error) { return members.open(seekable, name) }
	return a, nil
}

func explainEOF(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", err, errCutShort)
	}
	return err
}

// openRegular does not wait on a FIFO, or read from a device.
func openRegular(path string) (io.ReadCloser, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

type tarMember struct {
	offset, size int64
	link         string
}

type tarIndex map[string]tarMember

// indexTar also returns where the last member's content ends.
func indexTar(stream io.Reader, limit *budget) (members tarIndex, end int64, err error) {
	members = tarIndex{}
	err = limit.scanTar(stream, func(header *tar.Header, offset int64) error {
		end = offset + header.Size
		name := path.Join("/", header.Name)
		switch header.Typeflag {
		case tar.TypeReg:
			members[name] = tarMember{offset: offset, size: header.Size}
		case tar.TypeLink:
			members[name] = tarMember{link: path.Join("/", header.Linkname)}
		case tar.TypeSymlink: // docker save links a layer that appears twice.
			members[name] = tarMember{link: path.Join(path.Dir(name), header.Linkname)}
		}
		return nil
	})
	return members, end, err
}

func (t tarIndex) open(file io.ReaderAt, name string) (io.ReadCloser, error) {
	member := tarMember{link: "/" + name}
	for range maxMemberLinks {
		var found bool
		member, found = t[member.link]
		if !found {
			break
		}
		if member.link == "" {
			return io.NopCloser(io.NewSectionReader(file, member.offset, member.size)), nil
		}
	}
	return nil, fmt.Errorf("%s in the archive: %w", name, fs.ErrNotExist)
}

func (a *archive) manifest(digest v1.Hash) (io.ReadCloser, error) {
	if text, ok := a.madeUp[digest]; ok {
		return io.NopCloser(bytes.NewReader(text)), nil
	}
	return a.blob(digest)
}

func (a *archive) blob(digest v1.Hash) (io.ReadCloser, error) {
	if name, ok := a.paths[digest]; ok {
		return a.openListed(name)
	}
	return a.openListed(path.Join("blobs", digest.Algorithm, digest.Hex))
}

// openListed opens a file that the archive says it has.
func (a *archive) openListed(name string) (io.ReadCloser, error) {
	file, err := a.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotSaved
	}
	return file, err
}

// decodeFile reads a file that no digest covers, and returns its digest.
func (a *archive) decodeFile(name string, document any) (v1.Hash, error) {
	file, err := a.open(name)
	if err != nil {
		return v1.Hash{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDocumentSize+1))
	if err == nil {
		err = checkDocumentSize(int64(len(text)))
	}
	if err == nil {
		err = decodeJSON(text, document)
	}
	if err != nil {
		return v1.Hash{}, fmt.Errorf("%s: %w", name, err)
	}
	return describe(text).Digest, nil
}
