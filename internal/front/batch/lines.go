package batch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/gojail/gojail/internal/text/decode"
)

// A line is one line of input. Of one that is too long, only the beginning is kept.
type line struct {
	number  int
	text    []byte
	tooLong bool
}

type lineReader struct {
	source  *bufio.Reader
	longest int
	number  int
	read    int64 // bytes
	isInCR  bool  // the last line ended in CR, so an LF now ends none
}

// newLineReader reads UTF-8, or UTF-16 with a byte order mark, as PowerShell's > writes.
func newLineReader(source io.Reader, longest int) *lineReader {
	// The decoder asks for only 4 KiB at a time.
	return &lineReader{source: bufio.NewReader(decode.Reader(bufio.NewReaderSize(source, 64<<10))), longest: longest}
}

// next returns the next line that is not blank. The last may lack its newline.
func (r *lineReader) next() (line, error) {
	const kept = 4096 // enough to find the id in
	for {
		r.number++
		l := line{number: r.number}
		var err error
		for isWhole := false; !isWhole && err == nil; {
			var part []byte
			part, isWhole, err = r.nextPart()
			if !l.tooLong && len(l.text)+len(part) > r.longest {
				l.text, l.tooLong = bytes.Clone(l.text[:kept]), true
			} else if !l.tooLong {
				l.text = append(l.text, part...)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return l, err
		}
		l.text = bytes.TrimSpace(bytes.TrimPrefix(l.text, []byte(decode.Mark)))
		if len(l.text) > 0 || l.tooLong {
			return l, nil
		}
		if err != nil {
			return l, err
		}
	}
}

// nextPart returns what has arrived of a line. It never waits to see what follows a CR.
func (r *lineReader) nextPart() (part []byte, isLast bool, err error) {
	if _, err := r.source.Peek(1); err != nil {
		return nil, false, err
	}
	part, _ = r.source.Peek(r.source.Buffered())
	taken := len(part)
	if end := bytes.IndexAny(part, "\r\n"); end >= 0 {
		isLast = end > 0 || part[0] == '\r' || !r.isInCR
		r.isInCR, part, taken = part[end] == '\r', part[:end], end+1
	} else {
		r.isInCR = false
	}
	_, _ = r.source.Discard(taken) // they are buffered
	r.read += int64(taken)
	return part, isLast, nil
}

// A stoppableReader gives up on a blocked Read when its context ends. Unlike a copy into an io.Pipe it
// does not read ahead, so every line that was read gets its answer.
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
