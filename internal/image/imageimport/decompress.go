package imageimport

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// decompress goes by the first bytes, since tools label layers wrongly and archives have no label.
func decompress(r io.Reader) (stream io.ReadCloser, compressed bool, err error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, _ := buffered.Peek(4) // An error comes back with the first read.
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		stream, err = gzip.NewReader(buffered)
		return stream, true, err
	case isZstd(start):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, true, err
		}
		return decoder.IOReadCloser(), true, nil
	}
	return io.NopCloser(buffered), false, nil
}

func isZstd(start []byte) bool {
	skippableFrame := len(start) == 4 && start[0]&0xf0 == 0x50 && string(start[1:]) == "\x2a\x4d\x18"
	return skippableFrame || string(start) == "\x28\xb5\x2f\xfd"
}
