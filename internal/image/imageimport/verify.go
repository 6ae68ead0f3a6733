package imageimport

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/internal/text/units"
)

type opener func(v1.Hash) (io.ReadCloser, error)

// copyVerified fails unless what it copied has the descriptor's size and digest.
func copyVerified(to io.Writer, open opener, want v1.Descriptor) error {
	if !imagestore.IsDigest(want.Digest.String()) {
		return fmt.Errorf("%.200q is not a SHA-256 digest, the only kind supported", want.Digest)
	}
	from, err := open(want.Digest)
	if err != nil {
		return err
	}
	defer from.Close()
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, sum), io.LimitReader(from, want.Size+1))
	if err != nil {
		return err
	}
	if size != want.Size {
		return fmt.Errorf("digest mismatch: the content is not the %d bytes expected: %s", want.Size, corrupt)
	}
	return checkDigest("digest", digestOf(sum), want.Digest)
}

const corrupt = "the image is damaged or was altered, so get a fresh copy"

func checkDigest(kind string, got, want v1.Hash) error {
	if got != want {
		return fmt.Errorf("%s mismatch: the content is %s, not %s: %s", kind, got, want, corrupt)
	}
	return nil
}

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}

func describe(content []byte) v1.Descriptor {
	sum := sha256.New()
	sum.Write(content)
	return v1.Descriptor{Digest: digestOf(sum), Size: int64(len(content))}
}

func checkDocumentSize(size int64) error {
	if size > maxDocumentSize {
		return fmt.Errorf("it is larger than the limit of %s", units.FormatSize(maxDocumentSize))
	}
	return nil
}

func decodeVerified(open opener, want v1.Descriptor, document any) error {
	if err := checkDocumentSize(want.Size); err != nil {
		return err
	}
	var text bytes.Buffer
	if err := copyVerified(&text, open, want); err != nil {
		return err
	}
	return decodeJSON(text.Bytes(), document)
}

func decodeJSON(text []byte, document any) error {
	if err := json.Unmarshal(decode.Text(text), document); err != nil {
		return fmt.Errorf("it is not the JSON expected: %w", err)
	}
	return nil
}
