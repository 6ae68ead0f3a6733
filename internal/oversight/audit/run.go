package audit

import (
	"bytes"
	"encoding/json"
)

// run is a pair of records read back. Either may be nil, but not both.
type run struct {
	id    string
	start *storedStart
	end   *storedEnd
	lines [][]byte
}

type storedStart struct {
	Start
	ExactCommand [][]byte `json:"command_base64"`
	ExactCode    []byte   `json:"code_base64"`
}

type storedEnd struct {
	End
	StdinText    string `json:"stdin"`
	StdoutText   string `json:"stdout"`
	StderrText   string `json:"stderr"`
	ExactStdin   []byte `json:"stdin_base64"`
	ExactStdout  []byte `json:"stdout_base64"`
	ExactStderr  []byte `json:"stderr_base64"`
	StdinLength  int64  `json:"stdin_length"`
	StdoutLength int64  `json:"stdout_length"`
	StderrLength int64  `json:"stderr_length"`
	ValueLength  int64  `json:"value_length"`

	FilesOmitted          int `json:"files_omitted"`
	ChangesOmitted        int `json:"changes_omitted"`
	ConnectionsOmitted    int `json:"connections_omitted"`
	DecisionsOmitted      int `json:"decisions_omitted"`
	DeniedSyscallsOmitted int `json:"denied_syscalls_omitted"`
}

// load reads a run's records in full. It returns nil if that shows both to be damaged.
func (r *reader) load(at place) *run {
	loaded := &run{id: at.id}
	if s := new(storedStart); r.decode(at.start, s, loaded) {
		for i, exact := range s.ExactCommand[:min(len(s.ExactCommand), len(s.Command))] {
			s.Command[i] = string(exact)
		}
		s.Code = string(exactly(s.Code, s.ExactCode))
		loaded.start = s
	}
	if e := new(storedEnd); r.decode(at.end, e, loaded) {
		e.Stdin = Stream{exactly(e.StdinText, e.ExactStdin), e.StdinLength}
		e.Stdout = Stream{exactly(e.StdoutText, e.ExactStdout), e.StdoutLength}
		e.Stderr = Stream{exactly(e.StderrText, e.ExactStderr), e.StderrLength}
		loaded.end = e
	}
	if loaded.lines == nil {
		return nil
	}
	return loaded
}

func (r *reader) decode(at span, record any, into *run) bool {
	if at.part == nil {
		return false
	}
	var line bytes.Buffer
	if json.Compact(&line, at.head(at.size)) != nil || json.Unmarshal(line.Bytes(), record) != nil {
		r.skipped++
		return false
	}
	into.lines = append(into.lines, line.Bytes())
	return true
}

func exactly(text string, twin []byte) []byte {
	if twin != nil {
		return twin
	}
	return []byte(text)
}
