package resultjson

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func TestWritesWhatTheLibraryWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	characters := []string{"a", "<", "\"", "\x00", "\n", "é", "✓", "🐍", "\u2028", "\xff", "\x80", "\xf0\x9f"}
	text := func() string {
		var text strings.Builder
		for length := []int{0, 5, piece, 3 * piece}[random.IntN(4)]; text.Len() < length; {
			text.WriteString(characters[random.IntN(len(characters))])
		}
		return text.String()
	}
	for round := range 40 {
		answer := struct {
			ID string `json:"id"`
			jail.Result
		}{text(), jail.Result{Stdout: text(), Stderr: text(), Value: text(), StdoutBase64: []byte(text()), StderrBase64: []byte(text())}}
		for range random.IntN(3) {
			answer.Files = append(answer.Files, jail.File{Path: "f", Content: []byte(text())})
		}
		before := answer
		var got, want bytes.Buffer
		testenv.Check(t, errors.Join(encode(&want, &answer), Write(&got, &answer, &answer.Result)))
		if got.String() != want.String() || !reflect.DeepEqual(answer, before) {
			t.Fatalf("round %d: the line differs, or the result was changed", round)
		}
	}
}

func TestReportsAFailedWrite(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	for _, result := range []jail.Result{{}, {Stdout: strings.Repeat("x", 9*piece)}, {Files: []jail.File{{}}}} {
		if err := Write(closed, &result, &result); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	}
}
