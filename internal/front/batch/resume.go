package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/gojail/gojail/jail"
)

// Earlier is what an earlier batch has answered.
type Earlier struct {
	Skipped int // requests, so far

	answers map[string]int // by id
}

// Resume reads an earlier batch's output. If this one's is appended to the same file, it first
// removes a torn last line, which would swallow the next.
func Resume(name string, output *os.File) (*Earlier, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--resume needs the output of an earlier batch: %w", err)
	}
	defer file.Close()
	e := &Earlier{answers: map[string]int{}}
	lines := newLineReader(file, math.MaxInt)
	l, err := lines.next()
	var torn []byte
	for ; err == nil; l, err = lines.next() {
		if torn = nil; l.text[0] == '{' && !json.Valid(l.text) {
			torn = l.text
		} else if !e.add(l.text) {
			return nil, fmt.Errorf("--resume %s: line %d is not a result: give the file that an earlier batch has written", name, l.number)
		}
	}
	if errors.Is(err, io.EOF) {
		err = endLastLine(file, output, torn)
	}
	if err != nil {
		return nil, fmt.Errorf("--resume: %w", err)
	}
	return e, nil
}

// add does not count a job that was canceled, or that the host kept from its verdict.
func (e *Earlier) add(text []byte) (isResult bool) {
	var line struct {
		ID      json.RawMessage
		Event   string
		Status  jail.Status
		Verdict jail.Verdict
		Starved bool
	}
	if json.Unmarshal(text, &line) != nil || line.Event == "" && line.Status == "" && line.Verdict == "" {
		return false
	}
	isOpen := line.Event != "" || line.Status == jail.StatusCanceled || line.Verdict == jail.VerdictInconclusive || line.Starved
	if !isOpen && line.ID != nil && string(line.ID) != "null" {
		e.answers[key(line.ID)]++
	}
	return true
}

func endLastLine(file, output *os.File, torn []byte) error {
	info, err := file.Stat()
	if written, _ := output.Stat(); err != nil || !os.SameFile(info, written) || info.Size() == 0 {
		return err
	}
	const spaces = 64 << 10 // which the line has lost
	end := make([]byte, min(int64(len(torn)+spaces), info.Size()))
	if _, err := file.ReadAt(end, info.Size()-int64(len(end))); err != nil || end[len(end)-1] == '\n' {
		return err
	}
	if last := end[bytes.LastIndexByte(end, '\n')+1:]; torn != nil && bytes.Equal(bytes.TrimSpace(last), torn) {
		return output.Truncate(info.Size() - int64(len(last)))
	}
	_, err = output.WriteString("\n")
	return err
}

// skips takes one request for each answer, in case an id is used more than once. e may be nil.
func (e *Earlier) skips(id json.RawMessage) bool {
	if e == nil || id == nil || e.answers[key(id)] == 0 {
		return false
	}
	e.answers[key(id)]--
	e.Skipped++
	return true
}
