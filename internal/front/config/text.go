package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"

	"github.com/gojail/gojail/internal/text/printable"
)

const maxFileSize = 1 << 20

// readText returns a file's text as UTF-8 with \n line ends, however it was saved. The file may be a pipe.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fileError(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", fileError(path, err)
	}
	if len(data) > maxFileSize {
		return "", fileError(path, errors.New("the file is over the limit of 1 MiB"))
	}
	text, err := decode(data)
	if err != nil {
		return "", fileError(path, err)
	}
	return text, nil
}

func decode(data []byte) (string, error) {
	text := string(data)
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return "", errors.New("the file is damaged UTF-16: save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	if strings.Contains(text, "\x00") {
		return "", errors.New("the file is not text: save it as UTF-8")
	}
	// Files joined with cat have a byte order mark at the start of each.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\ufeff"))
	return strings.ReplaceAll(text, "\n\ufeff", "\n"), nil
}

// utf16Order recognises UTF-16 by its byte order mark, or by an ASCII first character. It returns nil for other text.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func fileError(path string, err error) error {
	if inner, ok := errors.AsType[*os.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("%s: %w", printable.Line(path), err)
}

// lineError reads as "3: what is wrong", to follow the file's name.
func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %s", line, printable.Line(fmt.Sprintf(format, args...)))
}

// parseFile reads a file with a parser whose errors come from lineError.
func parseFile[T any](path string, parse func(text string) ([]T, error)) ([]T, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	items, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", printable.Line(path), err)
	}
	return items, nil
}
