package audit

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/gojail/gojail/internal/text/decode"
)

const (
	windowSize = 8 << 10
	glance     = 512 // holds a summary, unless the labels are long
)

// part is one file of a log, read backwards through a window.
type part struct {
	file     *os.File
	info     fs.FileInfo
	window   []byte
	windowAt int64
	err      error
}

// span is the place of a line, without its newline. The zero span is no line.
type span struct {
	part        *part
	start, size int64
	whole       bool // it ends with its own size, so it was written to the end
}

// summary holds the leading fields of a record: enough to select it.
type summary struct {
	V                 int               `json:"v"`
	Event             string            `json:"event"`
	RunID             string            `json:"run_id"`
	Time              time.Time         `json:"time"`
	UID               int               `json:"uid"`
	Labels            map[string]string `json:"labels"`
	Status            string            `json:"status"`
	DeniedConnections int               `json:"denied_connections"`
}

// read returns the bytes from start to end, which are valid until the next call, or nil after an error.
func (p *part) read(start, end int64) []byte {
	if p.err == nil && (start < p.windowAt || end > p.windowAt+int64(len(p.window))) {
		p.windowAt = max(0, min(start, end-windowSize))
		size := int(end - p.windowAt)
		if size > cap(p.window) || cap(p.window) > windowSize {
			p.window = make([]byte, max(size, windowSize))
		}
		p.window = p.window[:size]
		_, p.err = p.file.ReadAt(p.window, p.windowAt)
	}
	if p.err != nil {
		return nil
	}
	return p.window[start-p.windowAt : end-p.windowAt]
}

// lineBefore finds the line that ends at end. A whole record says how long it is, so the cost does not depend on
// what the program printed, and the record is found even if it was appended to a torn one.
func (p *part) lineBefore(end int64) span {
	tail := p.read(max(0, end-64), end)
	trimmed := bytes.TrimRight(tail, "\r\n")
	end -= int64(len(tail) - len(trimmed))
	if len(trimmed) == 0 {
		return span{start: end}
	}
	if size, ok := statedSize(trimmed); ok && size <= end {
		if start := end - size; bytes.HasPrefix(p.read(start, min(start+glance, end)), []byte(recordMark)) {
			return span{p, start, size, true}
		}
	}
	start := end
	for start > 0 && p.err == nil {
		from := max(0, start-windowSize)
		newline := bytes.LastIndexByte(p.read(from, start), '\n')
		start = from + int64(newline) + 1
		if newline >= 0 {
			break
		}
	}
	return span{p, start, end - start, false}
}

// statedSize returns the length of the record that ends with tail.
func statedSize(tail []byte) (int64, bool) {
	at := bytes.LastIndex(tail, []byte(sizeMark))
	if at < 0 {
		return 0, false
	}
	digits, closed := bytes.CutSuffix(tail[at+len(sizeMark):], []byte("}"))
	before, err := strconv.ParseUint(string(digits), 10, 31)
	return int64(before) + int64(len(tail)-at), closed && err == nil
}

// head returns up to the first n bytes of the line, without the mark that an editor may have added.
func (s span) head(n int64) []byte {
	if s.size > maxRecord {
		return nil
	}
	return bytes.TrimPrefix(s.part.read(s.start, s.start+min(n, s.size)), []byte(decode.Mark))
}

func (s span) blank() bool {
	return s.size == 0 || s.size == int64(len(decode.Mark)) && len(s.head(s.size)) == 0
}

// summary returns nil if the line is not a version 1 record.
func (s span) summary() *summary {
	var sum summary
	if json.Unmarshal(s.summaryJSON(), &sum) != nil || sum.V != 1 || sum.RunID == "" ||
		sum.Event != "start" && sum.Event != "end" {
		return nil
	}
	return &sum
}

func (s span) summaryJSON() []byte {
	for n := int64(glance); s.whole && n < 4*s.size; n *= 4 {
		head := s.head(n)
		for _, mark := range []string{endDetailMark, startDetailMark} {
			if at := bytes.Index(head, []byte(mark)); at >= 0 {
				return append(head[:at:at], '}')
			}
		}
	}
	return s.head(s.size)
}
