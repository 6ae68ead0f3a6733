package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/internal/text/printable"
)

const maxFileSize = 1 << 20

// readText returns a file's text as UTF-8 with \n line ends, however it was saved. The file may be a pipe.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", errors.New("the file is over the limit of 1 MiB")
	}
	return normalise(string(data))
}

func normalise(data string) (string, error) {
	// UTF-16 with no mark shows in the zero byte of its first character.
	switch strings.IndexByte(data[:min(len(data), 2)], 0) {
	case 0:
		data = "\xfe\xff" + data
	case 1:
		data = "\xff\xfe" + data
	}
	if decode.IsUTF16(data) && len(data)%2 != 0 {
		return "", errors.New("the file is damaged UTF-16: save it as UTF-8")
	}
	text := strings.TrimLeft(decode.Text(data), decode.Mark)
	if strings.Contains(text, "\x00") {
		return "", errors.New("the file is not text: save it as UTF-8")
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	return strings.ReplaceAll(text, "\n"+decode.Mark, "\n"), nil
}

// lineError reads as "3: what is wrong", to follow the file's name.
func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %s", line, printable.Line(fmt.Sprintf(format, args...)))
}

// parseFile reads a file with a parser whose errors come from lineError.
func parseFile[T any](path string, parse func(text string) ([]T, error)) ([]T, error) {
	text, err := readText(path)
	if inner, ok := errors.AsType[*os.PathError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", printable.Line(path), err)
	}
	items, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", printable.Line(path), err)
	}
	return items, nil
}

// ReadToken returns the one word in a file.
func ReadToken(path string) (string, error) {
	words, err := parseFile(path, func(text string) ([]string, error) { return strings.Fields(text), nil })
	if err == nil && (len(words) != 1 || strings.ContainsFunc(words[0], func(c rune) bool { return c < '!' || c > '~' })) {
		err = fmt.Errorf("%s must hold one word, in ASCII: make one with: openssl rand -hex 24", printable.Line(path))
	}
	return strings.Join(words, ""), err
}
