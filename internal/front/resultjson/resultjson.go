// Package resultjson writes a Result as one line of JSON, without holding its streams or files
// a second time. Package encoding/json builds a whole value in memory, at up to six bytes for
// each of the program's, so it gets a stand-in for each long field, which is then sent in pieces.
package resultjson

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/gojail/gojail/jail"
)

const (
	piece       = 32 << 10
	indexDigits = 8
)

// standIns are text that is valid base64 too: a mark that no program can guess, and an index.
type standIns struct {
	mark   string
	fields []func(io.Writer) error
}

// Write writes value, which is *result or holds it. The bytes are those of a json.Encoder
// that does not escape HTML.
func Write(w io.Writer, value any, result *jail.Result) error {
	whole := *result
	defer func() { *result = whole }()
	var long standIns
	long.replace(result)
	var outline bytes.Buffer
	if err := encode(&outline, value); err != nil {
		return err
	}
	if len(long.fields) == 0 {
		_, err := outline.WriteTo(w)
		return err
	}
	out := bufio.NewWriterSize(w, 2*piece)
	for rest := outline.Bytes(); ; {
		before, after, found := bytes.Cut(rest, []byte(long.mark))
		_, _ = out.Write(before) // Flush has the error
		if !found {
			return out.Flush()
		}
		index, _ := strconv.Atoi(string(after[:indexDigits]))
		if err := long.fields[index](out); err != nil {
			return err
		}
		rest = after[indexDigits:]
	}
}

func encode(into *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(into)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (s *standIns) replace(result *jail.Result) {
	for _, field := range [...]*string{&result.Stdout, &result.Stderr, &result.Value} {
		if text := *field; len(text) > piece {
			*field = s.add(func(w io.Writer) error { return writeText(w, text) })
		}
	}
	for _, field := range [...]*[]byte{&result.StdoutBase64, &result.StderrBase64} {
		if data := *field; len(data) > piece {
			*field = s.addBinary(func() io.ReadCloser { return io.NopCloser(bytes.NewReader(data)) })
		}
	}
	if result.Compile != nil {
		result.Compile = new(*result.Compile)
		s.replace(result.Compile)
	}
	result.Cases = slices.Clone(result.Cases)
	for i := range result.Cases {
		s.replace(&result.Cases[i])
	}
	result.Patches = maps.Clone(result.Patches)
	for volume, patch := range result.Patches {
		if len(patch) > piece {
			result.Patches[volume] = s.add(func(w io.Writer) error { return writeText(w, patch) })
		}
	}
	result.Files = slices.Clone(result.Files)
	for i, file := range result.Files {
		result.Files[i].Content = s.addBinary(func() io.ReadCloser { return result.OpenFile(file) })
	}
}

func (s *standIns) add(write func(io.Writer) error) string {
	if s.mark == "" {
		s.mark = fmt.Sprintf("Z%015x%016x", rand.Uint64()>>4, rand.Uint64())
	}
	s.fields = append(s.fields, write)
	return fmt.Sprintf("%s%0*d", s.mark, indexDigits, len(s.fields)-1)
}

func (s *standIns) addBinary(open func() io.ReadCloser) []byte {
	standIn, _ := base64.StdEncoding.DecodeString(s.add(func(w io.Writer) error {
		data, encoder := open(), base64.NewEncoder(base64.StdEncoding, w)
		defer data.Close()
		if _, err := io.Copy(encoder, data); err != nil {
			return err
		}
		return encoder.Close()
	}))
	return standIn
}

// writeText leaves out the quotes, and splits no character.
func writeText(w io.Writer, text string) error {
	var quoted bytes.Buffer
	for text != "" {
		end := min(piece, len(text))
		for more := 1; more < utf8.UTFMax && end < len(text) && !utf8.RuneStart(text[end]); more++ {
			end++
		}
		quoted.Reset()
		_ = encode(&quoted, text[:end]) // a string cannot fail
		if _, err := w.Write(quoted.Bytes()[1 : quoted.Len()-len("\"\n")]); err != nil {
			return err
		}
		text = text[end:]
	}
	return nil
}
