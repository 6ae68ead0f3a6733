//go:build !lean

package gitpatch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/ascii85"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
)

// Write adds one file's change to a patch.
func Write(patch *strings.Builder, name string, before, after Side) error {
	if before.Mode != "" && after.Mode != "" && (before.Mode == Link) != (after.Mode == Link) {
		_ = Write(patch, name, before, Side{}) // git changes no file's kind
		before = Side{}
	}
	from, to := quote("a/"+name), quote("b/"+name)
	fmt.Fprintf(patch, "diff --git %s %s\n", from, to)
	sameMode := ""
	switch {
	case before.Mode == "":
		from = "/dev/null"
		fmt.Fprintf(patch, "new file mode %s\n", after.Mode)
	case after.Mode == "":
		to = "/dev/null"
		fmt.Fprintf(patch, "deleted file mode %s\n", before.Mode)
	case before.Mode != after.Mode:
		fmt.Fprintf(patch, "old mode %s\nnew mode %s\n", before.Mode, after.Mode)
	default:
		sameMode = " " + after.Mode
	}
	switch {
	case bytes.Equal(before.Content, after.Content):
	case isText(before.Content) && isText(after.Content):
		fmt.Fprintf(patch, "index %.12s..%.12s%s\n", before.hash(), after.hash(), sameMode)
		_, hunks, _ := bytes.Cut(diff.Diff(from, before.Content, to, after.Content), []byte("\n")) // its own first line
		patch.Write(hunks)
	default:
		fmt.Fprintf(patch, "index %s..%s%s\nGIT binary patch\n", before.hash(), after.hash(), sameMode)
		writeLiteral(patch, after.Content)
	}
	return nil
}

// isText is also false where comparing the lines would take too much memory.
func isText(content []byte) bool {
	const maxBytes, maxLines = 8 << 20, 200_000
	return len(content) <= maxBytes && bytes.Count(content, []byte("\n")) <= maxLines &&
		bytes.IndexByte(content, 0) < 0 && utf8.Valid(content)
}

func (s Side) hash() string {
	if s.Mode == "" {
		return strings.Repeat("0", 2*sha1.Size)
	}
	blob := sha1.New()
	fmt.Fprintf(blob, "blob %d\x00", len(s.Content))
	blob.Write(s.Content)
	return fmt.Sprintf("%x", blob.Sum(nil))
}

// quote writes a name as C would, unless it is plain.
func quote(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			quoted.WriteString(`\` + string(c))
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\%03o`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

// writeLiteral deflates the content into lines that start with their length. They are Ascii85 in another alphabet.
func writeLiteral(patch *strings.Builder, content []byte) {
	const (
		lengths  = " ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	)
	var deflated bytes.Buffer
	deflater, _ := zlib.NewWriterLevel(&deflated, zlib.BestSpeed) // the level is valid, and a buffer cannot fail
	_, _ = deflater.Write(content)
	_ = deflater.Close()
	fmt.Fprintf(patch, "literal %d\n", len(content))
	for line := range slices.Chunk(deflated.Bytes(), len(lengths)-1) {
		patch.WriteByte(lengths[len(line)])
		for part := range slices.Chunk(line, 4) {
			var group [4]byte
			digits := [5]byte{'!', '!', '!', '!', '!'}
			if copy(group[:], part); group != [4]byte{} { // which Ascii85 would shorten
				ascii85.Encode(digits[:], group[:])
			}
			for _, digit := range digits {
				patch.WriteByte(alphabet[digit-'!'])
			}
		}
		patch.WriteByte('\n')
	}
	patch.WriteByte('\n')
}
