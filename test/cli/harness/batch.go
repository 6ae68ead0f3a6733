package harness

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

// An Answer is a line from `gojail batch` as a client would declare it.
type Answer struct {
	ID              int
	Status          string
	ExitCode        int `json:"exit_code"`
	Message, Value  string
	Stdout, Stderr  string
	StdoutTruncated bool `json:"stdout_truncated"`
	Warnings        []string
	Ports           map[int]int
}

// A Request is a line for `gojail batch`.
type Request map[string]any

// A Batch is a running `gojail batch`.
type Batch struct {
	*exec.Cmd
	Requests io.WriteCloser
	Results  *os.File
	decoder  *json.Decoder
}

// StartBatch starts a batch whose jobs have all the time that a loaded machine needs.
func StartBatch(t testing.TB, flags ...string) *Batch {
	t.Helper()
	b := &Batch{Cmd: Command(t, append([]string{"batch", "--timeout", testenv.Patience().String()}, flags...)...)}
	results, stdout, err := os.Pipe()
	testenv.Check(t, err)
	defer stdout.Close()
	b.Stdout, b.Results, b.decoder = stdout, results, json.NewDecoder(results)
	b.Requests, err = b.StdinPipe()
	testenv.Check(t, err)
	testenv.Check(t, b.Start())
	t.Cleanup(func() {
		_ = b.Wait()
		results.Close()
	})
	return b
}

// Send writes a request.
func (b *Batch) Send(request Request) error { return json.NewEncoder(b.Requests).Encode(request) }

// Next waits for an answer.
func (b *Batch) Next(t testing.TB) (answer Answer) {
	t.Helper()
	_ = b.Results.SetReadDeadline(time.Now().Add(2 * testenv.Patience()))
	testenv.Check(t, b.decoder.Decode(&answer))
	return answer
}

// Ask sends a request and waits for an answer.
func (b *Batch) Ask(t testing.TB, request Request) Answer {
	t.Helper()
	testenv.Check(t, b.Send(request))
	return b.Next(t)
}

// WantExit waits for a command to exit with the code.
func WantExit(t testing.TB, cmd *exec.Cmd, exitCode int) {
	t.Helper()
	defer time.AfterFunc(testenv.Patience(), func() { _ = cmd.Process.Kill() }).Stop()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitCode {
		t.Fatalf("want exit code %d, got %v", exitCode, cmd.ProcessState)
	}
}
