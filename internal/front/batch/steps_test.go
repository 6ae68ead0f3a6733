package batch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/testenv"
)

// A conversation is with a server that is still reading.
type conversation struct {
	t        *testing.T
	requests *io.PipeWriter
	lines    *json.Decoder
}

func converse(t *testing.T, server *Server) conversation {
	input, requests := io.Pipe()
	results, output := io.Pipe()
	go func() { output.CloseWithError(server.Serve(t.Context(), input, output)) }()
	t.Cleanup(func() { _, _ = requests.Close(), results.Close() })
	return conversation{t, requests, json.NewDecoder(results)}
}

func (c conversation) say(format string, args ...any) { fmt.Fprintf(c.requests, format+"\n", args...) }

// want expects the next lines, each as its id and its event or status.
func (c conversation) want(lines ...string) {
	c.t.Helper()
	for _, want := range lines {
		var line struct {
			ID                     json.RawMessage
			Event, Status, Message string
		}
		testenv.Check(c.t, c.lines.Decode(&line))
		if got := string(line.ID) + " " + line.Event + line.Status; got != want {
			c.t.Fatalf("want %s, got %s: %s", want, got, line.Message)
		}
	}
}

func TestACancelGetsThroughAFullBatch(t *testing.T) {
	c := converse(t, newServer(t, 1))
	c.say(`{"id": "a", "command": ["sleep", "999"], "announce": true}`)
	c.want(`"a" started`)
	for i := range maxWaiting - 1 {
		c.say(`{"id": %d, "command": ["sleep", "999"], "announce": true}`, i)
	}
	c.say(`{"id": "b", "cancel": 0}`)
	c.want("0 canceled", `"b" exited`)
	c.say(`{"id": "c", "cancel": 0}`)
	c.want(`"c" error`)
	c.say(`{"id": "d", "cancel": "\u0061"}`)
	c.want(`"a" canceled`)
}

func TestACanceledStepKeepsItsSessionsOrder(t *testing.T) {
	c := converse(t, newServer(t, 2))
	c.say(`{"id": 1, "session": "s", "command": ["sh", "-c", "touch first; echo; exec sleep 999"], "stream": true}`)
	c.say(`{"id": 2, "session": "s", "command": ["touch", "second"]}`)
	c.say(`{"id": 3, "session": "s", "command": ["sh", "-c", "[ -e first ] && [ ! -e second ] && echo"], "stream": true}`)
	c.want("1 stdout")
	c.say(`{"id": 4, "cancel": 2}`)
	c.want("2 canceled", "4 exited")
	c.say(`{"id": 5, "command": ["sleep", "0.1"]}`)
	c.want("5 exited")
	c.say(`{"id": 6, "cancel": 1}`)
	c.want("1 canceled")
	var rest strings.Builder
	for range 3 {
		var line json.RawMessage
		testenv.Check(t, c.lines.Decode(&line))
		rest.Write(line)
	}
	if !strings.Contains(rest.String(), `{"id":3,"event":"stdout"`) {
		t.Errorf("got %s", &rest)
	}
}

func TestBackgroundStepsAndFilesTakeNoPlace(t *testing.T) {
	c := converse(t, newServer(t, 1))
	c.say(`{"id": 1, "session": "s", "command": ["sleep", "999"], "background": true, "announce": true}`)
	c.want("1 started")
	c.say(`{"id": 2, "command": ["sleep", "999"], "announce": true}`)
	c.want("2 started")
	c.say(`{"id": 3, "session": "s", "files": {"/tmp/a": "a"}, "fetch": ["a"]}`)
	c.want("3 exited")
	c.say(`{"id": 4, "session": "t", "fork": "s", "fetch": ["a"]}`)
	c.want("4 exited")
	c.say(`{"id": 5, "cancel": 2}`)
	c.want("2 canceled", "5 exited")
	c.requests.Close()
	c.want("1 canceled")
}

func TestEventsHaveEveryByteAndSplitNoCharacter(t *testing.T) {
	var output bytes.Buffer
	const code = `import os, time\nfor part in b'a\\xc3', b'\\xa9', b'\\xff\\xc3':\n os.write(1, part); time.sleep(0.05)`
	testenv.Check(t, newServer(t, 1).Serve(t.Context(), strings.NewReader(`{"stream": true, "code": "`+code+`"}`), &output))
	var exact []byte
	for text := range bytes.Lines(output.Bytes()) {
		var e request.Event
		if testenv.Check(t, json.Unmarshal(text, &e)); e.Line != 1 || bytes.HasPrefix(e.Base64, []byte{0xa9}) {
			t.Errorf("got %s", text)
		}
		if e.Base64 == nil {
			e.Base64 = []byte(e.Data)
		}
		exact = append(exact, e.Base64...)
	}
	if string(exact) != "aé\xff\xc3" {
		t.Errorf("got %s", &output)
	}
}

func TestFieldsThatDoNotGoTogether(t *testing.T) {
	for text, want := range map[string]string{
		`{"cancel": 1, "code": "1"}`:                        "nothing else",
		`{"command": ["true"], "background": true}`:         "name one in session",
		`{"fetch": ["a"]}`:                                  "needs either",
		`{"session": "s"}`:                                  "needs either",
		`{"session": "s", "close": true, "diff": true}`:     "nothing to run",
		`{"session": "s", "fetch": "a"}`:                    "a list of paths",
		`{"session": "s", "fork": ""}`:                      "not empty",
		`{"session": "s", "code": "1", "stream": "stdout"}`: "true or false",
	} {
		if _, err := request.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
