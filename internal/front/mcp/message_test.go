package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestErrorsRepeatTheIDOrHaveNone(t *testing.T) {
	w := dial(t)
	long := strings.Repeat("x", maxMessage)
	for _, test := range []struct{ line, id string }{
		{`oops`, ""},
		{`null`, ""},
		{`[` + ping + `]`, ""},
		{`{"jsonrpc": "2.0", "id": 2`, ""}, // it may have been 23
		{`{"jsonrpc": "2.0", "id": null, "method": "ping"}`, ""},
		{`{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}`, ""},
		{`{"jsonrpc": "2.0", "id": [1], "method": "ping"}`, ""},
		{`{"ID": 1, "params": {"id": 2, "a": 0}, "b": ",\"id\": 3,"}`, ""},
		{`{"jsonrpc": "2.0", "id": 0, "method": "pi`, "0"},
		{`{"jsonrpc": "2.0", "id": 7}`, "7"},
		{`{"id": "", "method": "ping"}`, `""`},
		{`{"id": "a:\",}", "method": "ping"}`, `"a:\",}"`},
		{`{"jsonrpc": "2.0", "id": 99999999999999999999, "method": "ping"}`, "99999999999999999999"},
		{`{"method": "ping", "params": {"id": NaN, "a": "\\"}, "id": 9007199254740993}`, "9007199254740993"},
		{ping + ping, "1"},
		{`{"method": "tools/call", "params": {"id": 1, "code": "` + long + `"}, "jsonrpc": "2.0", "id": 8}`, "8"},
	} {
		var reply struct{ ID, Error json.RawMessage }
		testenv.Check(t, json.Unmarshal([]byte(w.ask(test.line)), &reply))
		if string(reply.ID) != test.id || reply.Error == nil {
			t.Errorf("%.100s: want an error with the id %q, got %s", test.line, test.id, reply)
		}
	}
	wantPhrases(t, w.ask(ping), `"result"`)
}

func TestAnIDInUseIsRefused(t *testing.T) {
	w := dial(t)
	fmt.Fprintln(w.in, runCodeLine(1, newSleeper().code(), ""))
	if reply := w.ask(ping); !strings.Contains(reply, "the same id") || strings.Contains(reply, `"id":`) {
		t.Errorf("got %s", reply)
	}
}

func TestRepliesAreWrittenBeforeTheServerEnds(t *testing.T) {
	server := serverCommand(t)
	server.Stdin = strings.NewReader("oops\n" + ping)
	replies, err := server.Output()
	testenv.Check(t, err)
	wantPhrases(t, string(replies), `"code":-32700`, `"id":1,"result"`)
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{ping, ping + ping, "[" + ping + "]\r", `{"id":1e999}`, "\xff" + ping, `{"id":-0.0,`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		line, _ := readLine(bufio.NewReaderSize(strings.NewReader(input), 16), 100)
		request, problem := line.decode()
		if request != nil && (line.size > 100 || problem != nil) {
			t.Errorf("%q was passed on", input)
		}
		text, err := json.Marshal(errorReply(line.id.value, problem))
		if err != nil || strings.HasPrefix(string(text), `{"jsonrpc":"2.0","id":null`) {
			t.Errorf("%q got %s, %v", input, text, err)
		}
	})
}
