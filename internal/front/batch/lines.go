package batch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxLine is the longest request, in bytes.
const MaxLine = 32 << 20

// A line is one line of input. Of one that is too long, only the beginning is kept.
type line struct {
	number  int
	text    []byte
	tooLong bool
}

type lineReader struct {
	source *bufio.Reader
	number int
	read   int64 // bytes
}

// newLineReader reads UTF-8, or UTF-16 with a byte order mark, as PowerShell's > writes.
func newLineReader(source io.Reader) *lineReader {
	r := &lineReader{source: bufio.NewReaderSize(source, 64<<10)}
	if first, _ := r.source.Peek(1); len(first) == 1 && first[0] >= 0xFE {
		mark, _ := r.source.Peek(2)
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			if len(mark) == 2 && order.Uint16(mark) == 0xFEFF {
				r.source = bufio.NewReader(&utf16Reader{source: r.source, order: order})
				break
			}
		}
	}
	return r
}

// next returns the next line that is not blank. The last may lack its newline.
func (r *lineReader) next() (line, error) {
	const kept = 4096 // enough to find the id in
	for {
		r.number++
		l := line{number: r.number}
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			part, err = r.source.ReadSlice('\n')
			r.read += int64(len(part))
			if !l.tooLong && len(l.text)+len(bytes.TrimRight(part, "\r\n")) > MaxLine {
				l.text, l.tooLong = bytes.Clone(l.text[:kept]), true
			} else if !l.tooLong {
				l.text = append(l.text, part...)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return l, err
		}
		// A byte order mark can start any line of files that were joined.
		if l.text = bytes.TrimSpace(bytes.TrimPrefix(l.text, []byte("\ufeff"))); len(l.text) > 0 || l.tooLong {
			return l, nil
		} else if err != nil {
			return l, err
		}
	}
}

type utf16Reader struct {
	source  *bufio.Reader
	order   binary.ByteOrder
	decoded []byte
}

// Read decodes a character at a time, so that a live pipe is never waited on for more.
func (r *utf16Reader) Read(buffer []byte) (int, error) {
	if len(r.decoded) == 0 {
		character, err := r.unit()
		if err == nil && utf16.IsSurrogate(character) {
			character = r.complete(character)
		}
		if err != nil {
			return 0, err
		}
		r.decoded = utf8.AppendRune(nil, character)
	}
	n := copy(buffer, r.decoded)
	r.decoded = r.decoded[n:]
	return n, nil
}

// complete takes the next unit only if it is the other half of a pair: it may be a newline.
func (r *utf16Reader) complete(half rune) rune {
	if next, err := r.source.Peek(2); err == nil {
		if whole := utf16.DecodeRune(half, rune(r.order.Uint16(next))); whole != utf8.RuneError {
			_, _ = r.source.Discard(2)
			return whole
		}
	}
	return utf8.RuneError
}

func (r *utf16Reader) unit() (rune, error) {
	var unit [2]byte
	_, err := io.ReadFull(r.source, unit[:])
	return rune(r.order.Uint16(unit[:])), err
}

// A stoppableReader gives up on a blocked Read when its context ends.
type stoppableReader struct {
	ctx    context.Context
	source io.Reader
	buffer []byte
}

func (r *stoppableReader) Read(into []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	}
	if len(r.buffer) < len(into) {
		r.buffer = make([]byte, len(into))
	}
	var n int
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		n, err = r.source.Read(r.buffer[:len(into)])
	}()
	select {
	case <-done:
		return copy(into, r.buffer[:n]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
