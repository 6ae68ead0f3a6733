package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/testenv"
)

func readLines(input io.Reader) (lines []string, _ error) {
	reader := newLineReader(input, request.MaxSize)
	for {
		l, err := reader.next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return lines, err
		}
		lines = append(lines, fmt.Sprintf("%d %s", l.number, l.text))
	}
}

func inUTF16(order binary.AppendByteOrder, text string) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return encoded
}

func TestFilesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	clean := testenv.Content(t, "testdata/requests.jsonl")
	want, _ := readLines(strings.NewReader(clean))
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string][]byte{
		"CRLF":             []byte(windows),
		"CR":               []byte(strings.ReplaceAll(clean, "\n", "\r")),
		"BOM":              []byte("\ufeff" + windows),
		"joined with BOMs": []byte(strings.ReplaceAll(clean, "\n", "\n\ufeff")),
		"no last newline":  []byte(strings.TrimSpace(clean)),
		"stray spaces":     []byte(strings.ReplaceAll(clean, "\n", " \t\n  ")),
		"UTF-16LE":         inUTF16(binary.LittleEndian, windows),
		"UTF-16BE":         inUTF16(binary.BigEndian, clean),
	} {
		if got, err := readLines(iotest.OneByteReader(bytes.NewReader(saved))); err != nil || len(got) != 5 || !slices.Equal(got, want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestBlankLinesAreCounted(t *testing.T) {
	if got, _ := readLines(strings.NewReader("\n \r\na\n\nb\n\n")); !slices.Equal(got, []string{"3 a", "5 b"}) {
		t.Errorf("got %q", got)
	}
}

func TestHalfASurrogateDoesNotJoinTwoLines(t *testing.T) {
	damaged := inUTF16(binary.LittleEndian, "a🐍\nb\n")
	damaged = slices.Delete(damaged, 6, 8)
	if got, _ := readLines(bytes.NewReader(damaged)); len(got) != 2 {
		t.Errorf("got %q", got)
	}
}

type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = byte(e)
	}
	return len(buffer), nil
}

func TestLineLimit(t *testing.T) {
	testenv.Heavy(t)
	const start, end = `{"id": 7, "code": "`, `"}`
	allocated := map[int]uint64{}
	for _, size := range []int{request.MaxSize, request.MaxSize + 1, 3 * request.MaxSize} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reader := newLineReader(io.MultiReader(strings.NewReader(start), io.LimitReader(endless('x'), int64(size-len(start+end))), strings.NewReader(end+"\r\nnext")), request.MaxSize)
		long, err := reader.next()
		runtime.ReadMemStats(&after)
		allocated[size] = after.TotalAlloc - before.TotalAlloc
		if err != nil || long.tooLong != (size > request.MaxSize) {
			t.Fatalf("%d bytes: too long: %v, %v", size, long.tooLong, err)
		}
		if next, err := reader.next(); string(next.text) != "next" || next.number != 2 {
			t.Errorf("after %d bytes: %q, %v", size, next.text, err)
		}
		if long.tooLong {
			if r, _ := request.Parse(long.text); string(r.ID) != "7" {
				t.Errorf("%d bytes: id %s", size, r.ID)
			}
		}
	}
	if allocated[3*request.MaxSize] > allocated[request.MaxSize+1]+request.MaxSize {
		t.Errorf("what is past the limit was kept: %v", allocated)
	}
}
