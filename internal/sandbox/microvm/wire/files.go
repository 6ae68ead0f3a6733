package wire

import (
	"bufio"
	"encoding/gob"
	"io"

	"github.com/gojail/gojail/internal/sandbox"
)

// MaxFiles bounds the bytes of the files that one job takes into a guest, whose memory has to hold them on their way.
const MaxFiles = 64 << 20

type fileHeader struct {
	Path       string
	Size       int
	Executable bool
}

// SendFiles keeps the contents out of gob, which would copy them twice.
func SendFiles(w io.Writer, files []sandbox.File) error {
	headers := make([]fileHeader, len(files))
	for i, file := range files {
		headers[i] = fileHeader{file.Path, len(file.Content), file.Executable}
	}
	err := gob.NewEncoder(w).Encode(headers)
	for i := 0; i < len(files) && err == nil; i++ {
		_, err = w.Write(files[i].Content)
	}
	return err
}

// ReceiveFiles is for the guest.
func ReceiveFiles(r *bufio.Reader) (files []sandbox.File, err error) {
	var headers []fileHeader
	err = gob.NewDecoder(r).Decode(&headers)
	for i := 0; i < len(headers) && err == nil; i++ {
		files = append(files, sandbox.File{Path: headers[i].Path, Content: make([]byte, headers[i].Size), Executable: headers[i].Executable})
		_, err = io.ReadFull(r, files[i].Content)
	}
	return files, err
}
